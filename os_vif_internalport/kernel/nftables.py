# SPDX-License-Identifier: Apache-2.0
"""The few messages of nftables that we send. A container may lack ``nft``.

The numbers are from linux/netfilter/nf_tables.h.
"""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import struct
from typing import NamedTuple

from os_vif_internalport.kernel import netlink

INET, IPV4, ARP, BRIDGE, IPV6 = 1, 2, 3, 7, 10
PROTOCOL, IIFNAME, OIFNAME, IIFTYPE, IIFGROUP, OIFGROUP = 1, 6, 7, 8, 21, 22
PREROUTING, INPUT, FORWARD, OUTPUT = range(4)
ARP_IN, ARP_OUT = range(2)
DORMANT, OWNED = 1, 2
DROP, ACCEPT = 0, 1
#: The types of a set's keys, by which nft prints them, and their sizes.
DEVICE_TYPES, DEVICE_NAMES = (21, 2), (41, 16)
NAME_PAIRS = (41 << 6 | 41, 32)

_BEGIN, _END = 16, 17
_SUBSYSTEM = 10
_NEW_TABLE, _GET_TABLE, _DELETE_TABLE, _NEW_CHAIN, _GET_CHAIN = range(5)
_NEW_RULE, _GET_RULE, _NEW_SET, _GET_GENERATION = 6, 7, 9, 16
_NEW_ELEMENTS, _GET_ELEMENTS, _DELETE_ELEMENTS = 12, 13, 14
_GET_OBJECT, _HELPER = 19, struct.pack('!I', 3)
_WITH_TIMEOUTS = 0x10
# A note for nft: the keys are in the host's byte order.
_HOST_ORDER = struct.pack('=BBI', 0, 4, 1)
# An attribute holds at most 64 KiB.
_ELEMENTS_AT_ONCE = 1000
_REGISTER = 1
_APPEND = 0x800
_OF_IPTABLES = ('filter', 'mangle', 'nat', 'raw', 'security')


class Table(NamedTuple):
    family: int
    name: str

    def is_of_iptables(self) -> bool:
        return self.family in (IPV4, IPV6) and self.name in _OF_IPTABLES

    def add(self, flags: int = 0) -> netlink.Request:
        return self._change(_NEW_TABLE, *[_number(2, flags)] * bool(flags))

    def delete(self) -> tuple[netlink.Request, ...]:
        # Adding it first makes it no error if it is not there.
        return self.add(), self._request(_DELETE_TABLE, netlink.ACK)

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

    def add_set(
        self, name: str, keys: tuple[int, int], has_timeouts: bool = False
    ) -> netlink.Request:
        return self._change(
            _NEW_SET,
            netlink.attribute(2, name),
            _number(3, _WITH_TIMEOUTS * has_timeouts),
            *map(_number, (4, 5, 10), (*keys, keys[0])),
            netlink.attribute(13, _HOST_ORDER),
        )

    def add_elements(
        self, set_name: str, keys: Sequence[bytes], timeout_s: int = 0
    ) -> Iterator[netlink.Request]:
        timeout = netlink.attribute(4, struct.pack('!Q', 1000 * timeout_s))
        for listed in _lists(keys, timeout if timeout_s else b''):
            name = netlink.attribute(2, set_name)
            yield self._change(_NEW_ELEMENTS, name, listed)

    def delete_elements(
        self, set_name: str, keys: Sequence[bytes] | None = None
    ) -> Iterator[netlink.Request]:
        """By default, all."""
        for listed in [b''] if keys is None else _lists(keys):
            name = netlink.attribute(2, set_name)
            yield self._request(_DELETE_ELEMENTS, netlink.ACK, name, listed)

    def flags(self) -> int:
        """Raise OSError if there is no such table."""
        [found] = _ask(self._request(_GET_TABLE, netlink.ACK))
        return found[2][-1]

    def hooks(self) -> dict[str, int]:
        """Return the hook of each chain that has one."""
        return {
            netlink.text(chain[3]): netlink.attributes(chain[4])[1][-1]
            for chain in _ask(self._request(_GET_CHAIN, netlink.DUMP))
            if netlink.text(chain[1]) == self.name and 4 in chain
        }

    def rules(self) -> list[tuple[str, bytes]]:
        """Return each rule's chain, and its expressions."""
        found = _ask(self._request(_GET_RULE, netlink.DUMP))
        return [(netlink.text(rule[2]), rule[4]) for rule in found]

    def elements(self, set_name: str) -> list[bytes]:
        """Raise OSError if there is no such set."""
        name = netlink.attribute(2, set_name)
        found = _ask(self._request(_GET_ELEMENTS, netlink.DUMP, name))
        return [
            netlink.attributes(netlink.attributes(element)[1])[1]
            for each in found
            for element in netlink.members(each.get(3, b''))
        ]

    def _change(self, kind: int, *attributes: bytes) -> netlink.Request:
        return self._request(kind, netlink.ACK | netlink.CREATE, *attributes)

    def _request(self, kind: int, flags: int, *rest: bytes) -> netlink.Request:
        name = netlink.attribute(1, self.name)
        return _request(kind, self.family, flags, name, *rest)


def meta_is(key: int, start: bytes, is_negated: bool = False) -> bytes:
    """Match on the first bytes of a packet's property."""
    return _meta(key) + _compare(start, is_negated)


def meta_in(key: int, set_name: str) -> bytes:
    name = netlink.attribute(1, set_name)
    return _meta(key) + _expression('lookup', name, _number(2, _REGISTER))


def counter() -> bytes:
    return _expression('counter')


def frame_has(
    offset: int, mask: bytes, value: bytes, is_negated: bool = False
) -> bytes:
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
        + _compare(value, is_negated)
    )


def is_tagged(is_negated: bool = False) -> bytes:
    """One test for both tags. The other types that it fits carry no IP."""
    return frame_has(12, b'\xf6\x57', b'\x80\x00', is_negated)


def tables() -> list[Table]:
    request = _request(_GET_TABLE, 0, netlink.DUMP)
    return [
        Table(body[0], netlink.text(netlink.attributes(body, 4)[1]))
        for body in netlink.ask(netlink.NETFILTER, request)
    ]


def tables_with_helpers() -> set[Table]:
    """Return those that define a conntrack helper."""
    bodies = netlink.ask(
        netlink.NETFILTER, _request(_GET_OBJECT, 0, netlink.DUMP)
    )
    return {
        Table(body[0], netlink.text(found[1]))
        for body in bodies
        if (found := netlink.attributes(body, 4))[3] == _HELPER
    }


def effects(rule: bytes) -> tuple[str, bool]:
    """Return the chain that it jumps to, and whether it may set a helper."""
    target, sets_helper = b'', False
    for parts in map(netlink.attributes, netlink.members(rule)):
        given = netlink.attributes(parts.get(2, b''))
        if parts[1] == b'objref\0':
            # One that looks its object up in a map does not give the type.
            sets_helper |= given.get(1, _HELPER) == _HELPER
        elif parts[1] == b'immediate\0':
            verdict = netlink.attributes(given[2]).get(2, b'')
            target = netlink.attributes(verdict).get(2, target)
    return netlink.text(target), sets_helper


def commit(*changes: netlink.Request) -> None:
    netlink.ask(netlink.NETFILTER, *transaction(*changes))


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


def _meta(key: int) -> bytes:
    return _expression('meta', _number(1, _REGISTER), _number(2, key))


def _lists(keys: Sequence[bytes], extra: bytes = b'') -> Iterator[bytes]:
    for start in range(0, len(keys), _ELEMENTS_AT_ONCE):
        some = keys[start : start + _ELEMENTS_AT_ONCE]
        elements = (netlink.nest(1, _data(1, key), extra) for key in some)
        yield netlink.nest(3, *elements)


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
