# SPDX-License-Identifier: Apache-2.0
"""The rules that send a packet to its port's rules, and what they mean."""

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

# As iptables-save spells it. Neutron rewrites a rule that it spells otherwise.
_RULE = re.compile(
    r'(?:(-[sd] \S+) )?(?:-i (\S+) )?'
    r'(?:-m physdev (?:--physdev-in (\S+) )?(?:--physdev-out (\S+) )?'
    r'(--physdev-is-bridged )?)?'
    r'(?:-m comment --comment "[^"]*" )?'
    r'(-[jg] \S+|-j CT --zone \d+|-j CT --notrack)'
)


class Unexpected(Exception):
    """The rules are not as they should be. The message says how."""


class Match(NamedTuple):
    """Devices' names. One that ends with "+" matches as a prefix.

    With whole names, it also describes a packet.
    """

    device_in: str | None = None
    physdev_in: str | None = None
    physdev_out: str | None = None
    is_bridged: bool = False
    #: Such as "-s 192.0.2.0/24".
    address: str | None = None

    @classmethod
    def on(cls, field: str, name: str, is_bridged: bool = False) -> 'Match':
        names = [name if each == field else None for each in _FIELDS]
        return cls(names[0], names[1], names[2], is_bridged)

    @property
    def devices(self) -> list[tuple[str, str]]:
        """Each field that is tested, with its name."""
        # Spelt out, as the index and its proof ask this of every rule.
        found = []
        if self.device_in:
            found.append((IN, self.device_in))
        if self.physdev_in:
            found.append((PHYSDEV_IN, self.physdev_in))
        if self.physdev_out:
            found.append((PHYSDEV_OUT, self.physdev_out))
        return found

    def then(self, action: str) -> 'Rule':
        words = [f'{field} {name}' for field, name in self.devices]
        if self.physdev_in or self.physdev_out:
            words.insert(bool(self.device_in), '-m physdev')
        if self.address:
            words.insert(0, self.address)
        if self.is_bridged:
            words.append('--physdev-is-bridged')
        # Read back, so that the proof is of the text that will be loaded.
        return parse(' '.join([*words, action]))


_FIELDS = (IN, PHYSDEV_IN, PHYSDEV_OUT)


class Rule(NamedTuple):
    match: Match
    action: str
    #: All that follows "-A CHAIN".
    text: str

    @property
    def target(self) -> str:
        return self.action.split()[1]

    @property
    def is_goto(self) -> bool:
        return self.action.startswith('-g')


Chains = Mapping[str, Sequence[Rule]]


# Few rules change between two applies. Making them all anew would cost the
# agent a full garbage collection every other time.
@functools.lru_cache(maxsize=2**15)
def parse(text: str) -> Rule:
    found = _RULE.fullmatch(text)
    if not found:
        raise Unexpected(f'a rule has an unknown form: {text}')
    match = Match(found[2], found[3], found[4], bool(found[5]), found[1])
    return Rule(match, found[6], text)


class Flat:
    """Neutron's own chains of one table, which grow with every port."""

    def __init__(self, chains: Chains) -> None:
        self.chains = chains
        # Before it is forwarded, a packet has no way out yet.
        self.tests_way_out = any(
            rule.match.physdev_out or rule.match.is_bridged
            for rules in chains.values()
            for rule in rules
        )
        self._positions: dict[object, list[int]] = collections.defaultdict(
            list
        )
        for name, rules in chains.items():
            for position, rule in enumerate(rules):
                devices = rule.match.devices
                if (
                    len(devices) > 1
                    or any(device.endswith('+') for _, device in devices)
                    or (rule.match.is_bridged and not devices)
                    or rule.match.address
                    or rule.is_goto
                    or rule.action == RETURN
                ):
                    raise Unexpected(f'a rule cannot be moved: {rule.text}')
                self._positions[name, *devices].append(position)

    def runs(self, rules: Iterable[Rule]) -> Iterator[list[Rule]]:
        """Split rules into runs, in which those of different devices commute.

        A packet can match one rule by the device that it came from, and one
        by the device that it goes to. Their order does not matter if they do
        the same, or if both call ports' chains, which only return or drop.
        Neutron's CT rules match no packet by two devices.
        """

        def kind(rule: Rule) -> str:
            if not rule.match.devices:
                return f'barrier {rule.text}'
            if rule.target in ('ACCEPT', 'DROP', 'CT', *self.chains):
                return rule.target
            return 'a port'

        return (list(run) for _, run in itertools.groupby(rules, kind))

    def fate(self, chain: str, packet: Match) -> tuple[str, ...]:
        """Return what a chain does to a packet, ending with ACCEPT or RETURN.

        The packet has come in on a bridge, which no rule here names.
        """
        if self.tests_way_out and not (
            packet.physdev_out and packet.is_bridged
        ):
            raise Unexpected(f'the way out of {packet.physdev_in} matters')
        actions = [*self._actions(chain, packet), RETURN]
        if ACCEPT in actions:
            del actions[actions.index(ACCEPT) + 1 :]
        return tuple(actions)

    def _actions(self, chain: str, packet: Match) -> Iterator[str]:
        keys = [(chain,), *((chain, device) for device in packet.devices)]
        found = (each for key in keys for each in self._positions.get(key, ()))
        for position in sorted(found):
            rule = self.chains[chain][position]
            if rule.target in self.chains:
                yield from self._actions(rule.target, packet)
            else:
                yield rule.action
