# SPDX-License-Identifier: Apache-2.0
"""A packet, as far as a firewall's rules look at it."""

from __future__ import annotations

import enum
import functools
import ipaddress
import socket
from typing import NamedTuple

ICMP = {4: 1, 6: 58}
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


class Field(enum.IntEnum):
    """The position of each number in a ``Packet``."""

    SOURCE = 0
    DESTINATION = 1
    PROTOCOL = 2
    SOURCE_PORT = 3
    DESTINATION_PORT = 4
    ICMP = 5
    SOURCE_MAC = 6
    STATE = 7


class State(enum.IntEnum):
    """What connection tracking makes of a packet."""

    NEW = 0
    INVALID = 1
    UNTRACKED = 2
    ESTABLISHED = 3
    RELATED = 4


class Packet(NamedTuple):
    source: int
    destination: int
    protocol: int = TCP
    source_port: int = 49152
    destination_port: int = 0
    #: The type times 256, plus the code.
    icmp: int = 0
    source_mac: int = 0
    state: int = State.NEW


class Route(NamedTuple):
    """The bridge that a packet crosses, and its devices in that bridge."""

    bridge: str
    way_in: str
    #: None until the bridge has chosen it, so in PREROUTING.
    way_out: str | None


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


def address_text(number: int, version: int) -> str:
    kind = ipaddress.IPv4Address if version == 4 else ipaddress.IPv6Address
    return str(kind(number))


def mac_number(text: str) -> int:
    """Raise ValueError for what is no MAC address."""
    octets = bytes.fromhex(text.replace(':', '').replace('-', ''))
    if len(octets) != 6:
        raise ValueError(f'{text!r} is not a MAC address')
    return int.from_bytes(octets, 'big')


def mac_text(number: int) -> str:
    return number.to_bytes(6, 'big').hex(':')
