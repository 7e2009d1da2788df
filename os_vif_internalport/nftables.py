# SPDX-License-Identifier: Apache-2.0
"""The few messages of nftables that we send. A container may lack ``nft``.

The numbers are from linux/netfilter/nf_tables.h.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from os_vif_internalport import netlink

INET, ARP, BRIDGE = 1, 3, 7
IIFNAME, OIFNAME, IIFGROUP, OIFGROUP = 6, 7, 21, 22
DORMANT, OWNED = 1, 2
DROP, ACCEPT = 0, 1

_BEGIN, _END = 16, 17
_SUBSYSTEM = 10
_NEW_TABLE, _GET_TABLE, _DELETE_TABLE, _NEW_CHAIN = 0, 1, 2, 3
_NEW_RULE, _GET_RULE, _GET_ELEMENTS, _GET_GENERATION = 6, 7, 13, 16
_REGISTER = 1
_APPEND = 0x800


class Table(NamedTuple):
    family: int
    name: str

    def add(self, flags: int = 0) -> netlink.Request:
        return self._change(_NEW_TABLE, *[_number(2, flags)] * bool(flags))

    def delete(self) -> netlink.Request:
        return self._request(_DELETE_TABLE, netlink.ACK)

    def add_chain(
        self, name: str, hook: int, priority: int
    ) -> netlink.Request:
        return self._change(
            _NEW_CHAIN,
            netlink.attribute(3, name),
            netlink.nest(4, _number(1, hook), _number(2, priority)),
            netlink.attribute(7, 'filter'),
        )

    def add_rule(
        self, chain: str, fate: int, *matches: bytes
    ) -> netlink.Request:
        data = netlink.nest(2, netlink.nest(2, _number(1, fate)))
        verdict = _expression('immediate', _number(1, 0), data)
        return self._request(
            _NEW_RULE,
            netlink.ACK | netlink.CREATE | _APPEND,
            netlink.attribute(2, chain),
            netlink.nest(4, *matches, verdict),
        )

    def flags(self) -> int:
        """Raise OSError if there is no such table."""
        [found] = _ask(self._request(_GET_TABLE, netlink.ACK))
        return found[2][-1]

    def rules(self) -> list[tuple[str, bytes]]:
        """Return each rule's chain, and its expressions."""
        found = _ask(self._request(_GET_RULE, netlink.DUMP))
        return [(netlink.text(rule[2]), rule[4]) for rule in found]

    def has_elements(self, set_name: str) -> bool:
        """Raise OSError if there is no such set."""
        name = netlink.attribute(2, set_name)
        found = _ask(self._request(_GET_ELEMENTS, netlink.DUMP, name))
        return any(each.get(3) for each in found)

    def _change(self, kind: int, *attributes: bytes) -> netlink.Request:
        return self._request(kind, netlink.ACK | netlink.CREATE, *attributes)

    def _request(self, kind: int, flags: int, *rest: bytes) -> netlink.Request:
        name = netlink.attribute(1, self.name)
        return _request(kind, self.family, flags, name, *rest)


def meta_is(key: int, start: bytes, is_negated: bool = False) -> bytes:
    """Match on the first bytes of a packet's property."""
    load = _expression('meta', _number(1, _REGISTER), _number(2, key))
    return load + _compare(start, is_negated)


def frame_lacks(offset: int, mask: bytes, value: bytes) -> bytes:
    """Match on the Ethernet header, with any VLAN tag in its place."""
    size = len(mask)
    load = (_REGISTER, 0, offset, size)
    keep = (_REGISTER, _REGISTER, size)
    return (
        _expression('payload', *map(_number, (1, 2, 3, 4), load))
        + _expression(
            'bitwise',
            *map(_number, (1, 2, 3), keep),
            _data(4, mask),
            _data(5, bytes(size)),
        )
        + _compare(value, True)
    )


def transaction(*changes: netlink.Request) -> list[netlink.Request]:
    begin, end = (
        netlink.Request(kind, 0, struct.pack('!2xH', _SUBSYSTEM))
        for kind in (_BEGIN, _END)
    )
    return [begin, *changes, end]


def generation() -> int | None:
    """Return a number that changes with any change, or None without them."""
    try:
        [answer] = _ask(_request(_GET_GENERATION, 0, netlink.ACK))
    except OSError:
        return None
    return int.from_bytes(answer[1], 'big')


def _compare(value: bytes, is_negated: bool) -> bytes:
    return _expression(
        'cmp', _number(1, _REGISTER), _number(2, is_negated), _data(3, value)
    )


def _expression(name: str, *data: bytes) -> bytes:
    return netlink.nest(1, netlink.attribute(1, name), netlink.nest(2, *data))


def _request(
    kind: int, family: int, flags: int, *attributes: bytes
) -> netlink.Request:
    body = struct.pack('B3x', family) + b''.join(attributes)
    return netlink.Request(_SUBSYSTEM << 8 | kind, flags, body)


def _ask(request: netlink.Request) -> list[dict[int, bytes]]:
    answers = netlink.ask(netlink.NETFILTER, request)
    return [netlink.attributes(each, 4) for each in answers]


def _data(kind: int, value: bytes) -> bytes:
    return netlink.nest(kind, netlink.attribute(1, value))


def _number(kind: int, value: int) -> bytes:
    return netlink.attribute(kind, struct.pack('!i', value))
