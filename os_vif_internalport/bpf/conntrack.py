# SPDX-License-Identifier: Apache-2.0
"""What an iptables driver keeps: its ports, their zones and connections.

The numbers are from linux/netfilter/nfnetlink_conntrack.h. A host may have a
million connections, and pyroute2 takes ten times as long over each.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import errno
import ipaddress
import pathlib
import re
import socket
import struct
import subprocess
from typing import NamedTuple

from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import layout
from os_vif_internalport.kernel import netlink

_SEES_BRIDGES = pathlib.Path('/proc/sys/net/bridge/bridge-nf-call-iptables')
_SENDS_NEWS = pathlib.Path('/proc/sys/net/netfilter/nf_conntrack_events')
_PORT = re.compile(r'--physdev-in tap([^\s+]+) --physdev-is-bridged')
_ZONE = re.compile(r'--physdev-in tap([^\s+]+) .*-j CT --zone (\d+)')
_TIMEOUT_S = 300

_NEW, _GET, _DELETE = 0x100, 0x101, 0x102
_NEW_CONNECTIONS = 1
_ORIGINAL, _REPLY, _STATUS, _PROTOCOL_INFO = 1, 2, 3, 4
_TIMEOUT, _ZONE_ID = 7, 18
_SEEN_REPLY, _ASSURED, _CONFIRMED = 2, 4, 8
# The value and the mask of the flag that turns the check of windows off.
_LIBERAL = bytes([8, 8])
_TCP_STATES = (
    *('NONE', 'SYN_SENT', 'SYN_RECV', 'ESTABLISHED', 'FIN_WAIT'),
    *('CLOSE_WAIT', 'LAST_ACK', 'TIME_WAIT', 'CLOSE', 'SYN_SENT2'),
)
_DELETIONS_AT_ONCE = 500


class Entry(NamedTuple):
    zone: int
    #: By which the kernel finds it.
    name: bytes
    connection: connections.Connection


def zones() -> dict[str, int]:
    """Return the ports that iptables filters, by short id. A zone may be 0."""
    if not _is_on(_SEES_BRIDGES):
        return {}
    try:
        done = subprocess.run(
            ['iptables-save'],
            capture_output=True,
            errors='replace',
            timeout=_TIMEOUT_S,
        )
    except FileNotFoundError:
        return {}
    if done.returncode:
        raise OSError(errno.EIO, f'iptables-save: {done.stderr.strip()}')
    found = dict(_ZONE.findall(done.stdout))
    return {s: int(found.get(s, 0)) for s in _PORT.findall(done.stdout)}


class Conntrack:
    def __init__(self) -> None:
        self._kernel = netlink.Channel(netlink.NETFILTER)
        self._news: netlink.News | None = None

    def close(self) -> None:
        self._kernel.close()
        if self._news:
            self._news.close()

    def entries(self, again: Iterable[bytes] = ()) -> Iterator[Entry]:
        """Yield all that have a zone. Later, the new ones and those named.

        So the table is walked once, unless the kernel's news is off or lost.
        """
        news = self._news.read() if self._news else None
        if news is None:
            if not self._news and _is_on(_SENDS_NEWS):
                self._news = netlink.News(netlink.NETFILTER, _NEW_CONNECTIONS)
            everything = netlink.Request(_GET, netlink.DUMP, bytes(4))
            yield from _read(self._kernel.ask(everything))
            return
        new = (each.name for each in _read(body for _, body in news))
        for name in {*again, *new}:
            with contextlib.suppress(FileNotFoundError):
                request = netlink.Request(_GET, netlink.ACK, name)
                yield from _read(self._kernel.ask(request))

    def delete(self, names: Sequence[bytes]) -> None:
        requests = [netlink.Request(_DELETE, 0, name) for name in names]
        # The kernel answers only for those that have expired since.
        with netlink.connect(netlink.NETFILTER) as kernel:
            for at in range(0, len(requests), _DELETIONS_AT_ONCE):
                netlink.exchange(
                    kernel, requests[at : at + _DELETIONS_AT_ONCE]
                )

    def create(self, zone: int, given: connections.Connection) -> bool:
        """Return False if conntrack has it already, or has no room."""
        flags = netlink.ACK | netlink.CREATE | netlink.EXCLUSIVE
        try:
            self._kernel.ask(netlink.Request(_NEW, flags, _body(zone, given)))
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOMEM):
                raise
            return False
        return True


def _read(messages: Iterable[bytes]) -> Iterator[Entry]:
    for message in messages:
        found = netlink.attributes(message, 4)
        if _ZONE_ID not in found:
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
            connections.Connection(
                protocol,
                source,
                destination,
                _number(numbers.get(2, b'')),
                _number(numbers.get(3, b'')),
                bool(_number(found[_STATUS]) & _SEEN_REPLY),
                _number(found.get(_TIMEOUT, b'')),
                layout.TcpState[_TCP_STATES[state]],
            ),
        )


def _body(zone: int, given: connections.Connection) -> bytes:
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
        values = (
            bytes([_TCP_STATES.index(given.state.name)]),
            *[_LIBERAL] * 2,
        )
        tcp = netlink.nest(1, *map(netlink.attribute, (1, 4, 5), values))
        parts.append(netlink.nest(_PROTOCOL_INFO, tcp))
    return b''.join(parts)


def _tuple(
    kind: int, protocol: int, *ends: tuple[connections.Address, int]
) -> bytes:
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


def _is_on(sysctl: pathlib.Path) -> bool:
    return sysctl.exists() and bool(int(sysctl.read_text()))
