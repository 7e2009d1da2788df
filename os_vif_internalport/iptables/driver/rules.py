# SPDX-License-Identifier: Apache-2.0
"""Neutron's rules that send a packet to its port's, as the builder reads them.

The proof reads them for itself, so a fault here cannot hide from it.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import functools
import itertools
import re
from typing import NamedTuple

IN = '-i'
PHYSDEV_IN = '--physdev-in'
PHYSDEV_OUT = '--physdev-out'

ACCEPT = '-j ACCEPT'
RETURN = '-j RETURN'

#: Each chain's rules, as all that follows "-A CHAIN".
Chains = Mapping[str, Sequence[str]]
#: A field that a rule tests, and the device's name.
Device = tuple[str, str]

_RULE = re.compile(
    r'(?:(?P<field>-i|-m physdev --physdev-(?:in|out)) (?P<name>[\w.-]+) '
    r'(?P<bridged>--physdev-is-bridged )?)?'
    r'(?:-m comment --comment "[^"]*" )?'
    r'(?P<action>-j (?P<target>\S+)(?: --zone \d+| --notrack)?)'
)


class Unexpected(Exception):
    """The rules are not as they should be. The message says how."""


class Rule(NamedTuple):
    device: Device | None
    is_bridged: bool
    #: Such as "-j CT --zone 4097", whose target is "CT".
    action: str
    target: str
    text: str


def match(*devices: Device, is_bridged: bool = False) -> str:
    """Spell a match on ``IN``, or on the devices of a bridge.

    As iptables-save does, or Neutron would write the rule again each time.
    """
    words = [] if devices[0][0] == IN else ['-m physdev']
    words += map(' '.join, devices)
    if is_bridged:
        words.append('--physdev-is-bridged')
    return ' '.join(words)


# Few rules change between two applies. Making them all anew would cost the
# agent a full garbage collection every other time.
@functools.lru_cache(maxsize=2**15)
def parse(text: str) -> Rule:
    found = _RULE.fullmatch(text)
    if not found or found['action'] == RETURN:
        raise Unexpected(f'a rule has an unknown form: {text}')
    field = found['field']
    device = (field.split()[-1], found['name']) if field else None
    is_bridged = bool(found['bridged'])
    return Rule(device, is_bridged, found['action'], found['target'], text)


class Flat:
    """Neutron's own chains of one table, which grow with every port."""

    def __init__(self, chains: Chains) -> None:
        self.chains = {name: [*map(parse, chains[name])] for name in chains}
        # Before it is forwarded, a packet has no way out yet.
        self.tests_device_out = any(
            rule.is_bridged or (rule.device and rule.device[0] == PHYSDEV_OUT)
            for rules in self.chains.values()
            for rule in rules
        )
        self._positions: dict[tuple[str, Device | None], list[int]]
        self._positions = collections.defaultdict(list)
        for name, rules in self.chains.items():
            for position, rule in enumerate(rules):
                self._positions[name, rule.device].append(position)

    def runs(self, rules: Iterable[Rule]) -> Iterator[tuple[str, list[Rule]]]:
        """Split rules into runs, in which those of different devices commute.

        A packet can match one rule by the device that it came from, and one
        by the device that it goes to. Their order does not matter if they do
        the same, or if both call ports' chains, which only return or drop.
        Neutron's CT rules match no packet by two devices.
        """

        def kind(rule: Rule) -> str:
            if not rule.device:
                return 'barrier'
            if rule.target in ('ACCEPT', 'DROP', 'CT', *self.chains):
                return rule.target
            return 'a port'

        return ((key, [*run]) for key, run in itertools.groupby(rules, kind))

    def fate(self, chain: str, devices: Sequence[Device]) -> tuple[str, ...]:
        """Return what a chain does to a packet, ending with ACCEPT or RETURN.

        The packet crosses a bridge, which no rule here names.
        """
        actions = [*self._actions(chain, devices), RETURN]
        if ACCEPT in actions:
            del actions[actions.index(ACCEPT) + 1 :]
        return tuple(actions)

    def _actions(self, chain: str, devices: Sequence[Device]) -> Iterator[str]:
        for position in sorted(
            each
            for device in (None, *devices)
            for each in self._positions.get((chain, device), ())
        ):
            rule = self.chains[chain][position]
            if rule.target in self.chains:
                yield from self._actions(rule.target, devices)
            else:
                yield rule.action
