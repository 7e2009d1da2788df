# SPDX-License-Identifier: Apache-2.0
"""Protocols and MAC addresses, by number and by name."""

from __future__ import annotations

import functools
import socket

ICMP = {4: 1, 6: 58}
ECHO_REQUEST = {4: 8, 6: 128}
TCP = 6
UDP = 17
#: TCP, UDP, DCCP, SCTP and UDP-Lite.
WITH_PORTS = (TCP, UDP, 33, 132, 136)

# iptables knows these even where /etc/protocols is missing.
_PROTOCOLS = {
    'icmp': ICMP[4],
    'tcp': TCP,
    'udp': UDP,
    'dccp': 33,
    'esp': 50,
    'ah': 51,
    'ipv6-icmp': ICMP[6],
    'icmpv6': ICMP[6],
    'sctp': 132,
    'mobility-header': 135,
    'udplite': 136,
}


@functools.cache
def protocol_number(name: str) -> int:
    """Raise ValueError for what is no protocol."""
    if name.isdecimal() and int(name) < 256:
        return int(name)
    try:
        return _PROTOCOLS.get(name) or socket.getprotobyname(name)
    except OSError:
        raise ValueError(f'{name!r} is not a protocol') from None


def protocol_name(number: int) -> str:
    names = (name for name, each in _PROTOCOLS.items() if each == number)
    return next(names, f'protocol {number}')


def in_version(number: int, version: int) -> int:
    """As in a security group's rule, "icmp" serves for both IP versions."""
    return ICMP[version] if number == ICMP[4] else number


def mac_number(text: str) -> int:
    """Raise ValueError for what is no MAC address."""
    octets = bytes.fromhex(text.replace(':', '').replace('-', ''))
    if len(octets) != 6:
        raise ValueError(f'{text!r} is not a MAC address')
    return int.from_bytes(octets, 'big')


def mac_text(number: int) -> str:
    return number.to_bytes(6, 'big').hex(':')
