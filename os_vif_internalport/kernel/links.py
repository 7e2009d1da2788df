# SPDX-License-Identifier: Apache-2.0
"""The host's network devices. Anyone may read them."""

from __future__ import annotations

import array
from collections.abc import Callable
from collections.abc import Iterable
import contextlib
import dataclasses
import errno
import fcntl
import re
import socket
import struct
from typing import Any

from os_vif_internalport.kernel import netlink

#: A hybrid port's device: its role, and the start of the port's id.
NAME = re.compile(r'(qbr|qv[botp]|tap)([0-9a-f]{8}-[0-9a-f]{2})')

_ANY_NAME = re.compile(NAME.pattern.encode())
_WATCH_TIMEOUT_S = 10

# These are from linux/rtnetlink.h and linux/if_link.h.
_GET, _SET, _GET_ADDRESSES = 18, 19, 22
_ADDRESS_HEADER, _LOCAL = struct.Struct('=B3xi'), 2
_ETHERNET, _MAC = struct.pack('=H', 1), 1
_HEADER = struct.Struct('=4xiII')
_UP = 1
_NAME, _MTU, _PEER, _MASTER, _INFO, _PER_FAMILY = 3, 4, 5, 10, 18, 26
_GROUP, _PEER_NAMESPACE = 27, 37
_KIND, _DATA = 1, 2
_AGEING, _STP, _SNOOPING = 4, 5, 23
_ETHTOOL, _GET_GRO = 0x8946, 0x2B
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
    #: Empty unless it is Ethernet.
    mac: str = ''


def get(device: str | int) -> Link:
    """Find one by name or index, or raise OSError with ENODEV."""
    # Asked by ioctl, the kernel would run modprobe for a missing one.
    if isinstance(device, str):
        body = _HEADER.pack(0, 0, 0) + netlink.attribute(_NAME, device)
    else:
        body = _HEADER.pack(device, 0, 0)
    request = netlink.Request(_GET, netlink.ACK, body)
    return _link(*netlink.ask(netlink.ROUTE, request))


def index_of(name: str) -> int:
    """Return 0 if there is no such device."""
    with netlink.unless(errno.ENODEV):
        return get(name).index
    return 0


def read(names: Iterable[str]) -> dict[str, Link]:
    """Return those of the devices that exist, by name."""
    found = {}
    for name in names:
        with netlink.unless(errno.ENODEV):
            found[name] = get(name)
    return found


def read_all() -> dict[str, Link]:
    """Return every device that is named as a hybrid port's, by name."""
    ours = map(_link, filter(_ANY_NAME.search, _dump()))
    return {link.name: link for link in ours}


def read_every() -> list[Link]:
    return [*map(_link, _dump())]


def with_ipv4_address(address: str) -> Link | None:
    request = _ADDRESS_HEADER.pack(socket.AF_INET, 0)
    for each in netlink.dump(netlink.ROUTE, _GET_ADDRESSES, request):
        own = netlink.attributes(each, _ADDRESS_HEADER.size)[_LOCAL]
        if socket.inet_ntoa(own) == address:
            return get(index_in(each))
    return None


def has_gro(name: str) -> bool:
    question = array.array('I', (_GET_GRO, 0))
    request = struct.pack('16sP16x', name.encode(), question.buffer_info()[0])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _ETHTOOL, request)
    return bool(question[1])


def change(index: int, **settings: Any) -> None:
    with netlink.iproute() as ip:
        ip.link('set', index=index, **settings)


def set_group(index: int, group: int) -> None:
    # The kernel reports it as a change even if it is none.
    if get(index).group != group:
        _set(index, _GROUP, group)


def connect(index: int, bridge_index: int) -> None:
    """Put a device in a bridge, and only then raise it."""
    _set(index, _MASTER, bridge_index)
    netlink.change(_SET, 0, _HEADER.pack(index, _UP, _UP))


def watch(on_change: Callable[[], None], is_over: Callable[[], bool]) -> None:
    """Call back whenever the kernel may have changed a port's device."""
    news = netlink.News(netlink.ROUTE, netlink.LINKS)
    with contextlib.closing(news):
        # For all that changed before we were listening.
        on_change()
        while not is_over():
            told = news.read(_WATCH_TIMEOUT_S)
            # Decoding each message would cost more than it could spare.
            if told is None or any(_ANY_NAME.search(b) for _, b in told):
                on_change()


def index_in(news: bytes) -> int:
    """Return the device that news of links, addresses or tc is about."""
    return int(_HEADER.unpack_from(news)[0])


def _dump() -> Iterable[bytes]:
    return netlink.dump(netlink.ROUTE, _GET, bytes(_HEADER.size))


def _set(index: int, kind: int, value: int) -> None:
    setting = netlink.attribute(kind, struct.pack('=I', value))
    netlink.change(_SET, 0, _HEADER.pack(index, 0, 0) + setting)


def _link(message: bytes) -> Link:
    index, flags, _ = _HEADER.unpack_from(message)
    found = netlink.attributes(message, _HEADER.size)
    info = netlink.attributes(found.get(_INFO, b''))
    kind = netlink.text(info.get(_KIND, b'')) or None
    # An index in another namespace means nothing in this one.
    peer = None if _PEER_NAMESPACE in found else found.get(_PEER)
    master = found.get(_MASTER)
    return Link(
        name=netlink.text(found[_NAME]),
        index=index,
        kind=kind,
        up=bool(flags & _UP),
        mtu=netlink.number(found[_MTU]),
        master_index=netlink.number(master) if master else None,
        peer_index=netlink.number(peer) if peer else None,
        isolated=_is_isolated(netlink.attributes(found.get(_PER_FAMILY, b''))),
        is_plain_bridge=kind == 'bridge' and _is_plain(info[_DATA]),
        group=netlink.number(found[_GROUP]),
        mac=found[_MAC].hex(':') if message[2:4] == _ETHERNET else '',
    )


def _is_isolated(families: dict[int, bytes]) -> bool:
    # A device has no IPv6 settings on a kernel without IPv6, or if its MTU is
    # too small for that.
    return all(
        netlink.number(netlink.attributes(families[family])[array], 4 * at)
        == value
        for family, array, at, value in _ISOLATION
        if family in families
    )


def _is_plain(bridge: bytes) -> bool:
    settings = netlink.attributes(bridge)
    return not any(
        any(settings.get(n, b'')) for n in (_AGEING, _STP, _SNOOPING)
    )
