# SPDX-License-Identifier: Apache-2.0
"""The program's verdicts on random policies, beside a plain reading."""

import collections
import ipaddress
import random

import testtools

from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import programs
from os_vif_internalport.bpf.policy import rulebook
from os_vif_internalport.bpf.policy import rules
from os_vif_internalport.bpf.policy import tries
from tests.bpf import host

RANGES = {
    4: ipaddress.ip_network('198.18.0.0/15'),
    6: ipaddress.ip_network('2001:db8::/111'),
}
PROTOCOLS = (6, 17, 132)


class World:
    def __init__(self, seed, rule_count, member_count):
        self.chance = chance = random.Random(seed)
        names = [f'remote{n}' for n in range(1 + rule_count // 20)]
        self.members = {
            rules.Remote(name, version): {
                self.network(version, 3 * (name != names[0]))
                for _ in range(
                    member_count // 2
                    if name == names[0]
                    else chance.randrange(9)
                )
            }
            for name in names
            for version in RANGES
        }
        # Rules that allow everyone would hide all others.
        self._widths = (0, 0, 1, 30, 65535 // rule_count)
        self.groups = collections.defaultdict(set)
        for _ in range(rule_count):
            self.groups[f'group{chance.randrange(3)}'].add(self._rule(names))

    def network(self, version, most_host_bits=8):
        whole = RANGES[version]
        length = whole.max_prefixlen - self.chance.randint(0, most_host_bits)
        return ipaddress.ip_network((self.address(whole), length), False)

    def address(self, network):
        return network[self.chance.randrange(network.num_addresses)]

    def question(self):
        """Aim at a rule, and often just miss it in one field."""
        chance = self.chance
        rule = chance.choice(self._ordered)
        remote = rule.remote
        if isinstance(remote, str):
            members = self._listed[remote, rule.version]
            remote = chance.choice(members) if members else None
        whole = RANGES[rule.version]
        ends = [
            self.address(each if each and chance.random() < 0.8 else whole)
            for each in (remote, rule.local)
        ]
        ports = [
            chance.choice(
                [low, high, chance.randint(low, high)] * 2
                + [low - 1, high + 1]
            )
            % 65536
            for low, high in (rule.source_ports, rule.ports)
        ]
        protocol = chance.choice([rule.protocol or 6] * 9 + [*PROTOCOLS])
        direction = (
            rule.direction
            if chance.random() < 0.9
            else layout.Direction(not rule.direction)
        )
        return direction, protocol, *ends, *ports

    def settle(self):
        self._ordered = sorted(set().union(*self.groups.values()), key=repr)
        self._listed = {
            key: sorted(each) for key, each in self.members.items()
        }

    def allows(self, direction, protocol, remote, local, source_port, port):
        around = [
            ipaddress.ip_network((remote, remote.max_prefixlen - n), False)
            for n in range(4)
        ]

        def is_party(party):
            if isinstance(party, str):
                return not self.members[party, remote.version].isdisjoint(
                    around
                )
            return party is None or remote in party

        return any(
            (rule.direction, rule.version) == (direction, remote.version)
            and rule.protocol in (None, protocol)
            and rule.ports[0] <= port <= rule.ports[1]
            and rule.source_ports[0] <= source_port <= rule.source_ports[1]
            and (rule.local is None or local in rule.local)
            and is_party(rule.remote)
            for rule in self._ordered
        )

    def _rule(self, names):
        chance = self.chance
        version = chance.choice((4, 6))
        protocol = chance.choice((*PROTOCOLS * 5, None))
        remote = chance.choice(
            [self.network(version), chance.choice(names[1:] or names)] * 3
            + [names[0], None] * bool(protocol)
        )
        is_common = remote in (None, names[0])
        ports = self._ports(is_common) if protocol else rules.ALL_PORTS
        is_odd = chance.random() < 0.05
        return rules.Rule(
            chance.choice(list(layout.Direction)),
            version,
            protocol,
            ports,
            self._ports(False) if is_odd and protocol else rules.ALL_PORTS,
            remote,
            self.network(version) if chance.random() < 0.05 else None,
        )

    def _ports(self, is_narrow):
        chance = self.chance
        first = chance.choice((0, 65535, *chance.sample(range(65536), 30)))
        width = chance.choice(self._widths if is_narrow else (0, 500, 40000))
        return first, min(first + chance.randint(0, width), 65535)


def as_ours(party):
    is_network = party and not isinstance(party, str)
    return rules.network(str(party)) if is_network else party


class CompilerTest(testtools.TestCase):
    def test_the_program_allows_what_the_rules_say(self):
        sizes = [(1, 2), (5, 10), (40, 100), (300, 1000), (2000, 100_000)]
        for seed, size in enumerate(sizes * (10 if host.FULL else 1)):
            self.check(World(seed, *size), *size)

    def check(self, world, rule_count, member_count):
        loaded = programs.Programs()
        book = rulebook.Rulebook(loaded.maps)
        for remote, members in world.members.items():
            book.change_members(
                rules.MemberChange(remote, [*map(as_ours, members)])
            )
        given = {
            (
                name,
                r._replace(remote=as_ours(r.remote), local=as_ours(r.local)),
            )
            for name, its in world.groups.items()
            for r in its
        }
        groups = tuple(
            rules.Group(name, frozenset(r for its, r in given if its == name))
            for name in world.groups
        )
        ids = book.enter(rules.Filter(layout.Mode.STATELESS, groups))
        port = layout.Port(*ids, mode=layout.Mode.STATELESS, unchecked=0x50)
        loaded.maps.put_port(0, port)

        stored = [
            each
            for policy in tries.policies_in(loaded.maps, port.policies)
            for each in tries.rules_of(loaded.maps, policy)
        ]
        self.assertEqual(given, {each[1:] for each in stored})
        self.assertEqual(len(given), len({each.id for each in stored}))
        size = sum(len([*loaded.maps.by_name[name]]) for name in tries.NAMES)
        self.assertLess(size, member_count + 40 * rule_count + 50)

        world.settle()
        seen = collections.Counter()
        for asked in (world.question() for _ in range(1500)):
            direction, protocol, remote, local, *ports = asked
            ends = (remote, local) if direction else (local, remote)
            opening = connections.Connection(protocol, *ends, *ports, False, 0)
            found = connections.verdict_on(loaded, 0, direction, opening)
            self.assertEqual(
                world.allows(*asked), found is layout.Verdict.PASS, asked
            )
            seen[found] += 1
        self.assertGreater(seen[layout.Verdict.PASS], 100)
        self.assertGreater(seen[layout.Verdict.NO_RULE], 100)
