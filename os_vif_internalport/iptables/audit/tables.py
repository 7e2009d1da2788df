# SPDX-License-Identifier: Apache-2.0
"""Tables, chains and ipsets, read from what their programs save.

A full host has tens of thousands of rules. Each is parsed when it is first
needed, and a chain finds a device's rules without looking at the others.
"""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
from collections.abc import Set
import functools

from os_vif_internalport.iptables.audit import packet
from os_vif_internalport.iptables.audit import ranges
from os_vif_internalport.iptables.audit import rules as rules_
from os_vif_internalport.kernel import xtables

Parser = Callable[[str], rules_.Rule]


class Chain:
    def __init__(self, name: str, policy: str | None, parse: Parser) -> None:
        self.name = name
        #: Only a built-in chain has one.
        self.policy = policy
        self.texts: list[str] = []
        #: The packets that each rule has matched, if they were saved.
        self.counts: list[int] = []
        self._parse = parse
        self._rules: Sequence[rules_.Rule] | None = None
        self._index: _ByDevice | None = None
        self._route: packet.Route | None = None
        self._on_route: Sequence[rules_.Rule] = ()

    @property
    def rules(self) -> Sequence[rules_.Rule]:
        if self._rules is None:
            self._rules = [*map(self._parse, self.texts)]
        return self._rules

    def rules_for(self, route: packet.Route) -> Sequence[rules_.Rule]:
        """Return the rules whose devices match, in their order."""
        # A port's packets are followed through a chain several times running.
        if route is not self._route:
            if self._index is None:
                self._index = _ByDevice(self.rules)
            self._route, self._on_route = route, self._index.look_up(route)
        return self._on_route


class _ByDevice:
    def __init__(self, rules: Sequence[rules_.Rule]) -> None:
        self._rules = rules
        self._has_devices = False
        #: The positions of the rules that any device may match.
        self._others: list[int] = []
        #: The rest, by the slot and length of a name, and then by that name.
        by_shape: dict[tuple[int, int | None], dict[str, list[int]]] = {}
        for position, rule in enumerate(rules):
            name = ''
            if rule.devices:
                self._has_devices = True
                slot, name = _narrowest(rule)
            if not name:
                self._others.append(position)
                continue
            start = name.removesuffix('+')
            shape = (slot, None if start == name else len(start))
            by_shape.setdefault(shape, {}).setdefault(start, []).append(
                position
            )
        self._shapes = [(*shape, by_shape[shape]) for shape in by_shape]

    def look_up(self, route: packet.Route) -> Sequence[rules_.Rule]:
        rules = self._rules
        if not self._has_devices:
            return rules
        positions = self._others[:]
        for slot, length, by_name in self._shapes:
            if device := route[slot]:
                positions += by_name.get(device[:length], ())
        positions.sort()
        found = []
        for position in positions:
            rule = rules[position]
            if not rule.devices or rule.takes(route):
                found.append(rule)
        return found


class Table:
    def __init__(self, name: str) -> None:
        self.name = name
        self.chains: dict[str, Chain] = {}
        self._concerns: dict[str, Set[str] | None] = {}

    def ignores(self, chain: str, route: packet.Route) -> bool:
        """Whether the chain surely returns every packet of that route."""
        try:
            devices = self._concerns[chain]
        except KeyError:
            devices = self._concerned(chain)
        return devices is not None and devices.isdisjoint(route)

    def _concerned(self, chain: str) -> Set[str] | None:
        """Return the only devices that a chain acts on, if it is so."""
        if chain not in self._concerns:
            self._concerns[chain] = self._find_concerned(chain)
        return self._concerns[chain]

    def _find_concerned(self, chain: str) -> Set[str] | None:
        found: set[str] = set()
        for rule in self.chains[chain].rules:
            _, name = _narrowest(rule)
            if name and name[-1] != '+':
                found.add(name)
            elif rule.target in self.chains:
                below = self._concerned(rule.target)
                if below is None:
                    return None
                found |= below
            elif rule.target != 'RETURN':
                return None
        return found


def read(saved: str, parse: Parser = rules_.parse) -> dict[str, Table]:
    """Read the output of ``iptables-save``, and return each table by name."""
    found: dict[str, Table] = {}
    for table, chains in xtables.read(saved).items():
        found[table] = Table(table)
        for name, (policy, texts, counts) in chains.items():
            chain = found[table].chains[name] = Chain(name, policy, parse)
            chain.texts, chain.counts = texts, counts
    return found


class Ipsets:
    """The output of ``ipset save``. A set that is not in it is unknown."""

    def __init__(self, saved: str = '') -> None:
        self._saved = saved
        self._members: dict[str, ranges.Ranges | None] = {}

    def tests(self, rule: rules_.Rule) -> Sequence[rules_.Test] | None:
        """Return all that a rule tests, or None if a set is unknown."""
        found = [*rule.tests]
        for field, name, is_negated in rule.set_tests:
            members = self.members(name)
            if members is None:
                return None
            if is_negated:
                members = ranges.opposite(members)
            found.append(rules_.Test(field, members))
        return found

    def members(self, name: str) -> ranges.Ranges | None:
        if name not in self._members:
            self._members[name] = self._read(name)
        return self._members[name]

    def _read(self, name: str) -> ranges.Ranges | None:
        entries = self._entries.get(name)
        # An option such as "nomatch" changes what an entry means.
        if entries is None or any(len(entry) > 1 for entry in entries):
            return None
        return ranges.merged(rules_.network(each)[0] for [each] in entries)

    @functools.cached_property
    def _entries(self) -> Mapping[str, list[list[str]]]:
        found: dict[str, list[list[str]]] = {}
        for line in self._saved.splitlines():
            verb, _, line = line.partition(' ')
            name, *rest = line.split(' ')
            if verb == 'create' and rest[:1] in (['hash:net'], ['hash:ip']):
                if 'netmask' not in rest:
                    found[name] = []
            elif verb == 'add' and name in found:
                found[name].append(rest)
        return found


def _narrowest(rule: rules_.Rule) -> tuple[int, str]:
    """Return the longest name that a device must have, and its slot."""
    best = (0, '')
    for slot, name, is_negated in rule.devices:
        if not is_negated and len(name) > len(best[1]):
            best = (slot, name)
    return best
