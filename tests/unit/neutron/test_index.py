# SPDX-License-Identifier: Apache-2.0
import contextlib
import ipaddress
import itertools
import random
from unittest import mock

import testtools

from os_vif_internalport.neutron import proof
from os_vif_internalport.neutron import rules
from os_vif_internalport.neutron import table
from tests.unit.neutron import model

SHARED = (0, 1, 1, 2, 3, 5, 10)


class Host:
    def __init__(self, seed, count, shared=(0,), subnets=1, unfiltered=0):
        self.chance = random.Random(seed)
        self.stems = model.stems(self.chance, count, shared)
        self.addresses = model.addresses(self.chance, self.stems, subnets)
        self._open = self.chance.sample(self.stems, unfiltered)

    def flat(self, name):
        filtered = [stem for stem in self.stems if stem not in self._open]
        return model.flat(name, filtered, self._open)

    def indexed(self, name):
        return table.indexed(self.flat(name), name, model.WRAP, self.addresses)

    def packets(self, name):
        """Each port's own packets, and odd ones that mix it with another."""
        for stem in (*self.stems, 'ffffffff-ff'):
            other = self.chance.choice(self.stems or ['0'])
            ends = [f'tap{stem}', f'qvb{stem}', f'tap{other}', None]
            for owner in (stem, other, None):
                [address] = self.addresses.get(f'tap{owner}', [None])
                for way_in, way_out in itertools.permutations(ends, 2):
                    way_out = way_out if name == 'filter' else None
                    yield f'qbr{stem}', way_in, way_out, address
            yield f'qvb{stem}', None, None, None

    def differences(self, name, indexed):
        kernels = model.Kernel(self.flat(name)), model.Kernel(indexed)
        found = []
        for packet in set(self.packets(name)):
            for chain in model.TABLES[name]:
                met = [kernel.walk(chain, *packet) for kernel in kernels]
                if all(str(way).startswith('tap') for way in packet[1:3]):
                    # Two ports' chains commute, as they only return or drop.
                    met = [(sorted(each), each[-1:]) for each in met]
                if met[0] != met[1]:
                    found.append((chain, packet, met))
        return found


class IndexTest(testtools.TestCase):
    def test_every_packet_meets_the_same_targets_in_the_same_order(self):
        for count, name in itertools.product((0, 1, 2, 17, 60), model.TABLES):
            host = Host(count, count, SHARED, unfiltered=count // 5)
            self.assertEqual([], host.differences(name, host.indexed(name)))

    def test_among_2000_ports_a_packet_meets_under_150_rules(self):
        host = Host(3, 2000, subnets=40)
        kernels = {n: model.Kernel(host.indexed(n)) for n in model.TABLES}

        def rules_met(chain, device_in, way_in=None, way_out=None, ip=None):
            for name in ('raw', 'nat'):
                kernels[name].walk('PREROUTING', device_in, way_in, None, ip)
            kernels['filter'].walk(chain, device_in, way_in, way_out, ip)
            return sum(kernel.rules_met for kernel in kernels.values())

        def crossings(has_own_address):
            for tap, [address] in host.addresses.items():
                for ends in itertools.permutations((tap, f'qvb{tap[3:]}')):
                    ip = address if has_own_address else None
                    yield rules_met('FORWARD', f'qbr{tap[3:]}', *ends, ip)

        self.assertLess(max(crossings(has_own_address=True)), 150)
        self.assertLess(max(crossings(has_own_address=False)), 200)
        self.assertLess(rules_met('INPUT', 'eth0'), 10)

    def test_ids_and_addresses_that_always_branch_stay_within_16_chains(self):
        host = Host(4, 200, shared=range(11))
        for number, tap in enumerate(host.addresses):
            host.addresses[tap] = [ipaddress.IPv6Address(1 << number % 128)]
        for name, (chain, *_) in model.TABLES.items():
            chains = model.Kernel(host.indexed(name)).chains

            def depth(name, chains=chains):
                below = (
                    rule[-1] for rule in chains[name] if rule[-1] in chains
                )
                return 1 + max(map(depth, set(below)), default=0)

            # A port's chain and the one that it calls come on top.
            self.assertLess(depth(f'{model.WRAP}-{chain}') + 2, 16)
            self.assertLessEqual(max(map(len, chains)), 28)

    def test_one_more_port_changes_few_rules(self):
        host = Host(5, 201)
        after = set(host.indexed('filter'))
        del host.addresses[f'tap{host.stems.pop()}']
        self.assertLess(len(set(host.indexed('filter')) ^ after), 60)

    def test_a_rule_of_an_unknown_form_is_refused(self):
        for rule in (
            '-p tcp -j DROP',
            '-s 192.0.2.1/32 -j DROP',
            '-i tap+ -j DROP',
            '-i tap1 -j RETURN',
        ):
            lines = model.flat('nat', ['1'])
            lines.append(f'-A {model.WRAP}-PREROUTING {rule}')
            self.assertRaises(
                rules.Unexpected, table.indexed, lines, 'nat', model.WRAP, {}
            )


class ProofTest(testtools.TestCase):
    RESPELLINGS = (
        *(('-g ', '-j '), ('-j n', '-g n'), ('-in ', '-out '), ('7', '6')),
        *(('+', ''), ('7+', '+'), (' --physdev-is-bridged', '')),
        *(('-s ', '-d '), ('-m physdev', '-s 10.0.0.0/25 -m physdev')),
    )

    def damage(self, chance, chains, how):
        chain = chance.choice([each for each in chains.values() if each])
        other = chance.choice(list(chains.values()))
        at = chance.randrange(len(chain))
        if how == 'drop':
            del chain[at]
        elif how == 'move':
            other.append(chain.pop(at))
        elif how == 'swap':
            chain[at], chain[at - 1] = chain[at - 1], chain[at]
        elif how == 'copy':
            other.insert(0, chain[at])
        else:
            change = chance.choice(self.RESPELLINGS)
            chain[at] = rules.parse(chain[at].text.replace(*change, 1))

    def test_it_catches_any_dropped_rule_and_any_harmful_change(self):
        host = Host(2, 24, SHARED, unfiltered=4)
        changes = ['drop', 'move', 'swap', 'copy', 'respell'] * 20
        # Each check, and which of its arguments holds the chains to prove.
        checks = {'check_index': 1, 'check_shortcuts': 2}
        for name, how, which in itertools.product(
            model.TABLES, changes, checks
        ):
            check = getattr(proof, which)

            def damaged(*args, how=how, which=which, check=check):
                self.damage(host.chance, args[checks[which]], how)
                check(*args)

            with (
                mock.patch.object(proof, which, damaged),
                contextlib.suppress(rules.Unexpected),
            ):
                indexed = host.indexed(name)
                self.assertNotEqual('drop', how)
                self.assertEqual([], host.differences(name, indexed), how)
