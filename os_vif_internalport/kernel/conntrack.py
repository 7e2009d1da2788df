# SPDX-License-Identifier: Apache-2.0
"""The kernel's connection tracking. All of it takes CAP_NET_ADMIN.

The numbers are from linux/netfilter/nfnetlink_conntrack.h.
"""

from __future__ import annotations

from collections.abc import Collection
from collections.abc import Container
from collections.abc import Iterable
from collections.abc import Iterator
import contextlib
import enum
import errno
import ipaddress
import re
import socket
import struct
from typing import NamedTuple
from typing import Union

from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import sysctls
from os_vif_internalport.kernel import xtables

Address = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]

_PORT = re.compile(r'--physdev-in tap([^\s+]+) --physdev-is-bridged')
_ZONE = re.compile(r'--physdev-in tap([^\s+]+) .*-j CT --zone (\d+)')
_SAVE_TIMEOUT_S = 300

_NEW, _GET, _DELETE = 0x100, 0x101, 0x102
_NEW_CONNECTIONS = 1
_ORIGINAL, _REPLY, _STATUS, _PROTOCOL_INFO = 1, 2, 3, 4
_TIMEOUT, _ZONE_ID = 7, 18
_SEEN_REPLY, _ASSURED, _CONFIRMED = 2, 4, 8
# The value and the mask of the flag that turns the check of windows off.
_LIBERAL = bytes([8, 8])


class TcpState(enum.Enum):
    NONE = 0
    SYN_SENT = 1
    SYN_RECV = 2
    ESTABLISHED = 3
    FIN_WAIT = 4
    CLOSE_WAIT = 5
    LAST_ACK = 6
    TIME_WAIT = 7
    CLOSE = 8
    SYN_SENT2 = 9


class Connection(NamedTuple):
    """The source is the party that opened it. Without ports, they are 0."""

    protocol: int
    source: Address
    destination: Address
    source_port: int
    destination_port: int
    is_replied: bool
    left_s: int
    state: TcpState = TcpState.NONE


class Entry(NamedTuple):
    zone: int
    #: By which the kernel finds it.
    name: bytes
    connection: Connection


def zones() -> dict[str, int]:
    """Return the ports that iptables filters, by short id. A zone may be 0."""
    if not sysctls.filters_bridges('iptables'):
        return {}
    try:
        saved = xtables.save('iptables', timeout_s=_SAVE_TIMEOUT_S)
    except FileNotFoundError:
        return {}
    found = dict(_ZONE.findall(saved))
    return {s: int(found.get(s, 0)) for s in _PORT.findall(saved)}


def dump(wanted: Collection[int]) -> Iterator[Entry]:
    """Yield these zones' entries as they arrive. Zone 0, the host's, never."""
    body = bytes(4)
    if len(wanted) == 1:
        # From Linux 6.8, the kernel then sends no others.
        body += netlink.attribute(_ZONE_ID, struct.pack('!H', *wanted))
    return _read(netlink.stream(netlink.NETFILTER, _GET, body), wanted)


def add(zone: int, connections: Iterable[Connection]) -> int:
    """Return how many of them were new to conntrack, and found room."""
    flags = netlink.CREATE | netlink.EXCLUSIVE
    requests = (
        netlink.Request(_NEW, flags, _body(zone, each)) for each in connections
    )
    harmless = (errno.EEXIST, errno.ENOMEM)
    return netlink.tell(netlink.NETFILTER, requests, harmless)


def delete(names: Iterable[bytes]) -> int:
    """Return how many went. The names may come straight from a dump."""
    requests = (netlink.Request(_DELETE, 0, name) for name in names)
    # It has expired, hardware has it, or its protocol cannot be looked up.
    harmless = (errno.ENOENT, errno.EBUSY, errno.EINVAL)
    return netlink.tell(netlink.NETFILTER, requests, harmless)


class Follower:
    """Walks the table only once, unless the kernel's news is off or lost."""

    def __init__(self, wanted: Collection[int]) -> None:
        self._wanted = wanted
        self._kernel = netlink.Channel(netlink.NETFILTER)
        self._news: netlink.News | None = None

    def close(self) -> None:
        self._kernel.close()
        if self._news:
            self._news.close()

    def entries(self, again: Iterable[bytes] = ()) -> Iterator[Entry]:
        """Yield all of its zones'. Later, the new ones and those named."""
        news = self._news.read() if self._news else None
        if news is None:
            events = sysctls.read('netfilter/nf_conntrack_events')
            if not self._news and events not in (None, '0'):
                self._news = netlink.News(netlink.NETFILTER, _NEW_CONNECTIONS)
            yield from dump(self._wanted)
            return
        new = _read((body for _, body in news), self._wanted)
        for name in {*again, *(each.name for each in new)}:
            with contextlib.suppress(FileNotFoundError):
                request = netlink.Request(_GET, netlink.ACK, name)
                yield from _read(self._kernel.ask(request), self._wanted)


def _read(
    messages: Iterable[bytes], wanted: Container[int]
) -> Iterator[Entry]:
    for message in messages:
        found = netlink.attributes(message, 4)
        if _ZONE_ID not in found or _number(found[_ZONE_ID]) not in wanted:
            continue
        ends, numbers = map(
            netlink.attributes, netlink.members(found[_ORIGINAL])
        )
        source, destination = map(ipaddress.ip_address, ends.values())
        protocol, state = numbers[1][0], 0
        if protocol == socket.IPPROTO_TCP and _PROTOCOL_INFO in found:
            (tcp,) = netlink.members(found[_PROTOCOL_INFO])
            state = netlink.attributes(tcp)[1][0]
        yield Entry(
            _number(found[_ZONE_ID]),
            message[:4]
            + netlink.nest(_ORIGINAL, found[_ORIGINAL])
            + netlink.attribute(_ZONE_ID, found[_ZONE_ID]),
            Connection(
                protocol,
                source,
                destination,
                _number(numbers.get(2, b'')),
                _number(numbers.get(3, b'')),
                bool(_number(found[_STATUS]) & _SEEN_REPLY),
                _number(found.get(_TIMEOUT, b'')),
                TcpState(state),
            ),
        )


def _body(zone: int, given: Connection) -> bytes:
    source = (given.source, given.source_port)
    destination = (given.destination, given.destination_port)
    family = socket.AF_INET if given.source.version == 4 else socket.AF_INET6
    status = _CONFIRMED | (_SEEN_REPLY | _ASSURED) * given.is_replied
    parts = [
        struct.pack('B3x', family),
        _tuple(_ORIGINAL, given.protocol, source, destination),
        _tuple(_REPLY, given.protocol, destination, source),
        netlink.attribute(_ZONE_ID, struct.pack('!H', zone)),
        netlink.attribute(_TIMEOUT, struct.pack('!I', given.left_s)),
        netlink.attribute(_STATUS, struct.pack('!I', status)),
    ]
    if given.protocol == socket.IPPROTO_TCP:
        # Conntrack has missed the scale of the windows.
        values = (bytes([given.state.value]), _LIBERAL, _LIBERAL)
        tcp = netlink.nest(1, *map(netlink.attribute, (1, 4, 5), values))
        parts.append(netlink.nest(_PROTOCOL_INFO, tcp))
    return b''.join(parts)


def _tuple(kind: int, protocol: int, *ends: tuple[Address, int]) -> bytes:
    kinds = (1, 2) if ends[0][0].version == 4 else (3, 4)
    addresses = (address.packed for address, _ in ends)
    numbers = (bytes([protocol]), *(struct.pack('!H', p) for _, p in ends))
    return netlink.nest(
        kind,
        netlink.nest(1, *map(netlink.attribute, kinds, addresses)),
        netlink.nest(2, *map(netlink.attribute, (1, 2, 3), numbers)),
    )


def _number(data: bytes) -> int:
    return int.from_bytes(data, 'big')
