# SPDX-License-Identifier: Apache-2.0
"""Builds frames. Scapy would take an hour over a million of them.

The hosts' conntrack checks no checksum, so few are filled in.
"""

import functools
import ipaddress
import struct
from typing import NamedTuple

ICMP, TCP, UDP, DCCP, GRE, ICMPV6, SCTP, UDPLITE = (
    1,
    6,
    17,
    33,
    47,
    58,
    132,
    136,
)
HOP_BY_HOP, ROUTING, FRAGMENT, AH, OPTIONS = 0, 43, 44, 51, 60
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32
ETHERNET = 14


class End(NamedTuple):
    mac: str
    address: str

    @property
    def version(self):
        return 6 if ':' in self.address else 4


def ethernet(source_mac, kind, payload, is_multicast=False):
    """The host that sends it sets the last byte of the destination."""
    destination = bytes([2 | is_multicast, 0, 0, 0, 0, 0])
    source = bytes.fromhex(source_mac.replace(':', ''))
    return destination + source + struct.pack('!H', kind) + payload


def tagged(frame, vlan, kind=0x8100):
    return frame[:12] + struct.pack('!HH', kind, vlan) + frame[12:]


def ip(source, target, protocol, payload, extras=(), fragment=None):
    """Extras are IPv6's extension headers, or so many of IPv4's options.

    A fragment is its datagram's id, its offset, and whether more follow.
    """
    ends = _packed(source.address) + _packed(target.address)
    ident, offset, has_more = fragment or (0, 0, False)
    if source.version == 4:
        options = b'\1\1\1\1' * len(extras)
        size = 20 + len(options)
        fields = (0x40 | size // 4, size + len(payload), ident)
        flags = has_more << 13 | offset // 8
        header = struct.pack('!BxHHHBB2x', *fields, flags, 64, protocol)
        kind, packet = 0x0800, header + ends + options + payload
    else:
        if fragment:
            head = struct.pack('!BxHI', protocol, offset | has_more, ident)
            protocol, payload = FRAGMENT, head + payload
        for extra in reversed(extras):
            protocol, payload = extra, _extension(extra, protocol) + payload
        header = struct.pack('!IHBB', 6 << 28, len(payload), protocol, 64)
        kind, packet = 0x86DD, header + ends + payload
    is_multicast = target.address.startswith(('ff', '255.'))
    return checksummed(ethernet(source.mac, kind, packet, is_multicast))


def fragments(source, target, protocol, payload, ident, extras=(), size=32):
    return [
        ip(
            source,
            target,
            protocol,
            payload[at : at + size],
            extras,
            (ident, at, at + size < len(payload)),
        )
        for at in range(0, len(payload), size)
    ]


def checksummed(frame):
    if frame[12:14] != b'\x08\x00' or len(frame) < ETHERNET + 20:
        return frame
    end = ETHERNET + max(20, 4 * (frame[ETHERNET] & 15))
    rest = int.from_bytes(frame[ETHERNET:24] + frame[26:end], 'big')
    return frame[:24] + struct.pack('!H', -rest % 0xFFFF) + frame[26:]


def tcp(ports, flags, seq=0, ack=0, data=b'', window=65535, options=b''):
    options += bytes(-len(options) % 4)
    words = 5 + len(options) // 4
    fields = (*ports, seq % 2**32, ack % 2**32, words << 4, flags, window)
    return struct.pack('!HHIIBBH4x', *fields) + options + data


def udp(ports, data=b'data'):
    return struct.pack('!HHHH', *ports, 8 + len(data), 1) + data


def icmp(kind, code=0, ident=0, data=b''):
    return struct.pack('!BB2xH2x', kind, code, ident) + data


def error(source, target, message):
    """Linux's NAT drops an ICMP error whose checksum is wrong."""
    protocol, covered = (
        ICMP,
        message[:2] + message[4:] + bytes(len(message) % 2),
    )
    if source.version == 6:
        protocol = ICMPV6
        covered += _packed(source.address) + _packed(target.address)
        covered += struct.pack('!HH', len(message), protocol)
    checksum = struct.pack('!H', -int.from_bytes(covered, 'big') % 0xFFFF)
    return ip(source, target, protocol, message[:2] + checksum + message[4:])


def sctp(ports, tag, chunk, offered_tag=0, flags=0):
    fields = (*ports, tag, chunk, flags, 20, offered_tag)
    return struct.pack('!HHI4xBBHI12x', *fields)


def dccp(ports, kind):
    return struct.pack('!HHBxxxB19x', *ports, 7, kind << 1 | 1)


def _extension(kind, following):
    if kind == AH:
        return bytes([following, 2]) + bytes(14)
    if kind == ROUTING:
        return bytes([following, 0, 253]) + bytes(5)
    return bytes([following, 0, 0, 1, 3]) + bytes(3)


@functools.cache
def _packed(address):
    return ipaddress.ip_address(address).packed
