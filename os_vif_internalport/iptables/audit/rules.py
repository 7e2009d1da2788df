# SPDX-License-Identifier: Apache-2.0
"""One rule of iptables, read as ``iptables-save`` writes it.

Whatever is not understood is recorded as such, and never guessed at.
"""

from __future__ import annotations

from collections.abc import Callable
import dataclasses
import functools
import re
import socket
from typing import NamedTuple

from os_vif_internalport.contract import protocols
from os_vif_internalport.iptables.audit import packet
from os_vif_internalport.iptables.audit import ranges

Field = packet.Field

#: Targets after which a packet goes on to the next rule, much as it was.
PASSIVE = frozenset(
    ('', 'AUDIT', 'CHECKSUM', 'CLASSIFY', 'CONNMARK', 'CT', 'DSCP', 'LOG')
    + ('MARK', 'NFLOG', 'NOTRACK', 'TCPMSS', 'TOS', 'TRACE', 'ULOG')
)
DROPPING = frozenset(['DROP', 'REJECT'])

_WORD = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|\S+')
_MODULES = frozenset(
    ('comment', 'conntrack', 'dccp', 'icmp', 'icmp6', 'mac', 'multiport')
    + ('physdev', 'sctp', 'set', 'state', 'tcp', 'udp', 'udplite')
)
# Positions in a packet.Route.
_BRIDGE, _DEVICE_IN, _DEVICE_OUT = range(3)
_DEVICES = {
    '-i': _BRIDGE,
    '-o': _BRIDGE,
    '--physdev-in': _DEVICE_IN,
    '--physdev-out': _DEVICE_OUT,
}
_ANY_DEVICE = {
    '--physdev-is-in': _DEVICE_IN,
    '--physdev-is-out': _DEVICE_OUT,
    '--physdev-is-bridged': _DEVICE_OUT,
}
_SET_FIELDS = {'src': Field.SOURCE, 'dst': Field.DESTINATION}
_REMEMBERED = 4096

#: What an option tests, and how its value is read.
_Kind = tuple[Field, Callable[[str], ranges.Ranges]]


class DeviceTest(NamedTuple):
    #: The position in a ``packet.Route``.
    slot: int
    #: One that ends with "+" matches as a prefix.
    name: str
    is_negated: bool


class Test(NamedTuple):
    field: Field
    values: ranges.Ranges


class SetTest(NamedTuple):
    field: Field
    ipset: str
    is_negated: bool


@dataclasses.dataclass(eq=False)
class Rule:
    #: All that follows "-A CHAIN".
    text: str
    devices: tuple[DeviceTest, ...] = ()
    tests: tuple[Test, ...] = ()
    set_tests: tuple[SetTest, ...] = ()
    #: The first match that is not understood.
    unknown: str | None = None
    comment: str = ''
    target: str = ''
    target_options: tuple[str, ...] = ()
    is_goto: bool = False
    #: More than a packet's devices decides whether it matches.
    looks_inside: bool = False

    def takes(self, route: packet.Route) -> bool:
        for slot, name, is_negated in self.devices:
            device = route[slot]
            if device is None:
                matches = False
            elif name[-1] == '+':
                matches = device.startswith(name[:-1])
            else:
                matches = device == name
            if matches == is_negated:
                return False
        return True

    def values(self, field: Field) -> ranges.Ranges | None:
        """Return what the rule demands of a field, if anything."""
        for test in self.tests:
            if test.field is field:
                return test.values
        return None


def parse(text: str) -> Rule:
    rule = Rule(text)
    words = iter(_WORD.findall(text) if '"' in text else text.split())
    is_negated = False
    for word in words:
        if word == '!':
            is_negated = True
            continue
        if word in ('-j', '-g'):
            rule.is_goto = word == '-g'
            rule.target = next(words, '')
            rule.target_options = tuple(words)
            break
        try:
            _add_match(rule, word, words.__next__, is_negated)
        except (KeyError, OSError, StopIteration, ValueError):
            rule.unknown = rule.unknown or word
        is_negated = False
    rule.looks_inside = bool(rule.tests or rule.set_tests or rule.unknown)
    return rule


def _add_match(
    rule: Rule, option: str, take: Callable[[], str], is_negated: bool
) -> None:
    if option == '-m':
        if (module := take()) not in _MODULES:
            rule.unknown = rule.unknown or f'-m {module}'
    elif option == '--comment':
        rule.comment = take().strip('"')
    elif option in _DEVICES:
        rule.devices += _device_test(_DEVICES[option], take(), is_negated)
    elif option in _ANY_DEVICE:
        rule.devices += _device_test(_ANY_DEVICE[option], '+', is_negated)
    elif option == '--match-set':
        name, field = take(), _SET_FIELDS[take()]
        rule.set_tests += (SetTest(field, name, is_negated),)
    else:
        rule.tests += _test(_TESTS[option], take(), is_negated)


# A port's name and its addresses stand in several rules each.
@functools.lru_cache(_REMEMBERED)
def _device_test(slot: int, name: str, is_negated: bool) -> tuple[DeviceTest]:
    return (DeviceTest(slot, name, is_negated),)


@functools.lru_cache(_REMEMBERED)
def _test(kind: _Kind, text: str, is_negated: bool) -> tuple[Test]:
    field, read = kind
    values = read(text)
    return (Test(field, ranges.opposite(values) if is_negated else values),)


def network(text: str) -> ranges.Ranges:
    """Raise for a mask with holes, which is no range."""
    address, _, length = text.partition('/')
    family = socket.AF_INET6 if ':' in address else socket.AF_INET
    packed = socket.inet_pton(family, address)
    spare_bits = 8 * len(packed) - int(length) if length else 0
    first = int.from_bytes(packed, 'big') >> spare_bits << spare_bits
    return ((first, first + (1 << spare_bits) - 1),)


@functools.cache
def _protocol(text: str) -> ranges.Ranges:
    number = protocols.protocol_number(text)
    return ranges.of(number) if number else ranges.EVERYTHING


def _ports(text: str) -> ranges.Ranges:
    spans = (each.split(':') for each in text.split(','))
    return ranges.merged((int(span[0]), int(span[-1])) for span in spans)


def _icmp(text: str) -> ranges.Ranges:
    if text == 'any':
        return ranges.EVERYTHING
    kind, _, code = text.partition('/')
    first = int(kind) << 8
    return ranges.of(first + int(code)) if code else ((first, first + 255),)


def _mac(text: str) -> ranges.Ranges:
    number = protocols.mac_number(text)
    return ((number, number),)


def _states(text: str) -> ranges.Ranges:
    return ranges.of(*(packet.State[name] for name in text.split(',')))


_TESTS: dict[str, _Kind] = {
    '-s': (Field.SOURCE, network),
    '-d': (Field.DESTINATION, network),
    '-p': (Field.PROTOCOL, _protocol),
    '--sport': (Field.SOURCE_PORT, _ports),
    '--sports': (Field.SOURCE_PORT, _ports),
    '--dport': (Field.DESTINATION_PORT, _ports),
    '--dports': (Field.DESTINATION_PORT, _ports),
    '--icmp-type': (Field.ICMP, _icmp),
    '--icmpv6-type': (Field.ICMP, _icmp),
    '--mac-source': (Field.SOURCE_MAC, _mac),
    '--state': (Field.STATE, _states),
    '--ctstate': (Field.STATE, _states),
}
