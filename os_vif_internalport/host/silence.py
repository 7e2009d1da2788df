# SPDX-License-Identifier: Apache-2.0
"""Keeps the host silent on a qvb device that is outside its bridge.

Open vSwitch leaves an internal port so, and up, after a reload of its kernel
module. In the words of nft, which Nova's container may lack, we load::

    table inet internalport {
        chain in  { type filter hook prerouting ...; iifname "qvb*" drop }
        chain out { type filter hook output ...;     oifname "qvb*" drop }
    }

and the same for the family arp. Packets that cross a bridge meet these hooks
under the bridge's name, so no guest's traffic matches.
"""

from __future__ import annotations

from collections.abc import Iterator
import struct
from typing import NamedTuple

from os_vif_internalport.host import netlink
from os_vif_internalport.host import privileged

_TABLE = 'internalport'
_PREFIX = b'qvb'

# These are from linux/netfilter/nf_tables.h.
_BEGIN, _END = 16, 17
_NFTABLES = 10
_NEW_TABLE, _GET_TABLE, _DELETE_TABLE, _NEW_CHAIN = 0, 1, 2, 3
_NEW_RULE, _GET_RULE, _GET_GENERATION = 6, 7, 16
_INET, _ARP = 1, 3
_IIFNAME, _OIFNAME = 6, 7
_DORMANT = 1


class _Chain(NamedTuple):
    name: str
    hook: int
    priority: int
    device: int


# For IP, ahead of the raw table.
_CHAINS = {
    _INET: (_Chain('in', 0, -310, _IIFNAME), _Chain('out', 3, -310, _OIFNAME)),
    _ARP: (_Chain('in', 0, 0, _IIFNAME), _Chain('out', 1, 0, _OIFNAME)),
}


@privileged.entrypoint
def is_loaded() -> bool:
    return _is_loaded()


@privileged.entrypoint
def load() -> None:
    """Replace the tables, in one transaction, unless they are whole."""
    if not _is_loaded():
        _commit(*_removal(), *_creation())


@privileged.entrypoint
def unload() -> None:
    if _generation() is not None:
        _commit(*_removal())


@privileged.entrypoint
def generation() -> int | None:
    """Return a number that changes with any change to nftables."""
    return _generation()


def _generation() -> int | None:
    try:
        [answer] = _ask(_request(_GET_GENERATION, 0, netlink.ACK))
    except OSError:
        # The kernel has no nftables.
        return None
    return int.from_bytes(answer[1], 'big')


def _is_loaded() -> bool:
    table = netlink.attribute(1, _TABLE)
    for family, chains in _CHAINS.items():
        try:
            [found] = _ask(_request(_GET_TABLE, family, netlink.ACK, table))
        except OSError:
            return False
        rules = _ask(_request(_GET_RULE, family, netlink.DUMP, table))
        ours = [netlink.text(r[2]) for r in rules if _PREFIX in r[4]]
        is_whole = sorted(ours) == [each.name for each in chains]
        if found[2][-1] & _DORMANT or len(rules) > len(ours) or not is_whole:
            return False
    return True


def _removal() -> Iterator[netlink.Request]:
    for family in _CHAINS:
        # Adding it first makes it no error if it is not there.
        for kind in (_NEW_TABLE, _DELETE_TABLE):
            yield _change(kind, family)


def _creation() -> Iterator[netlink.Request]:
    for family, chains in _CHAINS.items():
        yield _change(_NEW_TABLE, family)
        for name, hook, priority, device in chains:
            yield _change(
                _NEW_CHAIN,
                family,
                netlink.attribute(3, name),
                netlink.nest(4, _number(1, hook), _number(2, priority)),
                netlink.attribute(7, 'filter'),
            )
            yield _change(
                _NEW_RULE, family, netlink.attribute(2, name), _rule(device)
            )


def _rule(device: int) -> bytes:
    """Load the device's name, compare its start, and drop."""
    prefix = netlink.nest(3, netlink.attribute(1, _PREFIX))
    drop = netlink.nest(2, netlink.nest(2, _number(1, 0)))
    expressions = {
        'meta': (_number(1, 1), _number(2, device)),
        'cmp': (_number(1, 1), _number(2, 0), prefix),
        'immediate': (_number(1, 0), drop),
    }
    return netlink.nest(
        4,
        *(
            netlink.nest(1, netlink.attribute(1, name), netlink.nest(2, *data))
            for name, data in expressions.items()
        ),
    )


def _change(kind: int, family: int, *attributes: bytes) -> netlink.Request:
    flags = netlink.ACK | (0 if kind == _DELETE_TABLE else netlink.CREATE)
    table = netlink.attribute(1, _TABLE)
    return _request(kind, family, flags, table, *attributes)


def _request(
    kind: int, family: int, flags: int, *attributes: bytes
) -> netlink.Request:
    body = struct.pack('B3x', family) + b''.join(attributes)
    return netlink.Request(_NFTABLES << 8 | kind, flags, body)


def _commit(*changes: netlink.Request) -> None:
    begin, end = (
        netlink.Request(kind, 0, struct.pack('!2xH', _NFTABLES))
        for kind in (_BEGIN, _END)
    )
    netlink.ask(netlink.NETFILTER, begin, *changes, end)


def _ask(request: netlink.Request) -> list[dict[int, bytes]]:
    answers = netlink.ask(netlink.NETFILTER, request)
    return [netlink.attributes(each, 4) for each in answers]


def _number(kind: int, value: int) -> bytes:
    return netlink.attribute(kind, struct.pack('!i', value))
