# SPDX-License-Identifier: Apache-2.0
"""The host's network devices, as the kernel reports them to anyone."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterable
import dataclasses
import errno
import re
import socket
import struct

from os_vif_internalport.kernel import netlink

#: A hybrid port's device: its role, and the start of the port's id.
NAME = re.compile(r'(qbr|qv[botp]|tap)([0-9a-f]{8}-[0-9a-f]{2})')

_ANY_NAME = re.compile(NAME.pattern.encode())
_WATCH_TIMEOUT_S = 10

# These are from linux/rtnetlink.h and linux/if_link.h.
_LINK_NEWS = 1
_GET, _SET = 18, 19
_HEADER = struct.Struct('=4xiII')
_UP = 1
_NAME, _MTU, _PEER, _MASTER, _INFO, _PER_FAMILY = 3, 4, 5, 10, 18, 26
_GROUP, _PEER_NAMESPACE = 27, 37
_KIND, _DATA = 1, 2
_AGEING, _STP, _SNOOPING = 4, 5, 23
# Where each sysctl stands in the arrays of settings, and what isolates.
_ISOLATION = (
    (socket.AF_INET, 1, 18, 1),  # arp_ignore
    (socket.AF_INET, 1, 17, 2),  # arp_announce
    (socket.AF_INET6, 2, 26, 1),  # disable_ipv6
)


@dataclasses.dataclass(frozen=True)
class Link:
    name: str
    index: int
    #: As ``ip -details link`` has it. A physical device has none.
    kind: str | None
    up: bool
    mtu: int
    master_index: int | None
    peer_index: int | None
    #: The host takes no address here, and answers no ARP.
    isolated: bool
    #: A bridge without ageing, STP or multicast snooping.
    is_plain_bridge: bool
    group: int = 0


def read(names: Iterable[str]) -> dict[str, Link]:
    """Return those of the devices that exist, by name."""
    found = {}
    for name in names:
        body = _HEADER.pack(0, 0, 0) + netlink.attribute(_NAME, name)
        request = netlink.Request(_GET, netlink.ACK, body)
        try:
            found[name] = _link(*netlink.ask(netlink.ROUTE, request))
        except OSError as error:
            if error.errno != errno.ENODEV:
                raise
    return found


def read_all() -> dict[str, Link]:
    """Return every device that is named as a hybrid port's, by name."""
    request = netlink.Request(_GET, netlink.DUMP, _HEADER.pack(0, 0, 0))
    listed = filter(_ANY_NAME.search, netlink.ask(netlink.ROUTE, request))
    return {link.name: link for link in map(_link, listed)}


def connect(index: int, bridge_index: int) -> None:
    """Put a device in a bridge, and then raise it. This takes privilege."""
    master = netlink.attribute(_MASTER, struct.pack('=I', bridge_index))
    for body in (
        _HEADER.pack(index, 0, 0) + master,
        _HEADER.pack(index, _UP, _UP),
    ):
        netlink.ask(netlink.ROUTE, netlink.Request(_SET, netlink.ACK, body))


def watch(on_change: Callable[[], None], is_over: Callable[[], bool]) -> None:
    """Call back whenever the kernel may have changed a port's device."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as news:
        news.bind((0, _LINK_NEWS))
        news.settimeout(_WATCH_TIMEOUT_S)
        # For all that changed before we were listening.
        on_change()
        while not is_over():
            try:
                # Decoding each message would cost more than it could spare.
                if _ANY_NAME.search(news.recv(65536)):
                    on_change()
            except socket.timeout:
                continue
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                on_change()


def exists(name: str) -> bool:
    return bool(read([name]))


def _link(message: bytes) -> Link:
    index, flags, _ = _HEADER.unpack_from(message)
    found = netlink.attributes(message, _HEADER.size)
    info = netlink.attributes(found.get(_INFO, b''))
    kind = netlink.text(info.get(_KIND, b'')) or None
    # An index in another namespace means nothing in this one.
    peer = None if _PEER_NAMESPACE in found else found.get(_PEER)
    return Link(
        name=netlink.text(found[_NAME]),
        index=index,
        kind=kind,
        up=bool(flags & _UP),
        mtu=_number(found[_MTU]),
        master_index=_number(found[_MASTER]) if _MASTER in found else None,
        peer_index=_number(peer) if peer else None,
        isolated=_is_isolated(netlink.attributes(found.get(_PER_FAMILY, b''))),
        is_plain_bridge=kind == 'bridge' and _is_plain(info[_DATA]),
        group=_number(found[_GROUP]),
    )


def _is_isolated(families: dict[int, bytes]) -> bool:
    # A device has no IPv6 settings on a kernel without IPv6, or if its MTU is
    # too small for that.
    return all(
        _number(netlink.attributes(families[family])[array], 4 * at) == value
        for family, array, at, value in _ISOLATION
        if family in families
    )


def _is_plain(bridge: bytes) -> bool:
    settings = netlink.attributes(bridge)
    return not any(
        any(settings.get(n, b'')) for n in (_AGEING, _STP, _SNOOPING)
    )


def _number(data: bytes, offset: int = 0) -> int:
    number: int = struct.unpack_from('=I', data, offset)[0]
    return number
