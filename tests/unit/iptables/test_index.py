# SPDX-License-Identifier: Apache-2.0
import itertools
import random
from unittest import mock

import testtools

from os_vif_internalport.iptables.driver import index
from os_vif_internalport.iptables.driver import rules
from os_vif_internalport.iptables.driver import table
from tests.unit.iptables import model

SHARED = (0, 1, 1, 2, 3, 5, 10)


class Host:
    def __init__(self, seed, count, shared=(0,), subnets=1, unfiltered=0):
        self.chance = random.Random(seed)
        self.short_ids = model.short_ids(self.chance, count, shared)
        self.addresses = model.addresses(self.chance, self.short_ids, subnets)
        self._open = self.chance.sample(self.short_ids, unfiltered)

    def flat(self, name):
        filtered = [
            short_id
            for short_id in self.short_ids
            if short_id not in self._open
        ]
        return model.flat(name, filtered, self._open)

    def indexed(self, name):
        return table.indexed(self.flat(name), name, model.WRAP, self.addresses)

    def packets(self, name):
        """Each port's own packets, and odd ones that mix it with another."""
        for short_id in (*self.short_ids, 'ffffffff-ff'):
            other = self.chance.choice(self.short_ids or ['0'])
            ends = [f'tap{short_id}', f'qvb{short_id}', f'tap{other}', None]
            for owner in (short_id, other, None):
                [address] = self.addresses.get(f'tap{owner}', [None])
                for physdev_in, physdev_out in itertools.permutations(ends, 2):
                    physdev_out = physdev_out if name == 'filter' else None
                    yield f'qbr{short_id}', physdev_in, physdev_out, address
            yield f'qvb{short_id}', None, None, None

    def differences(self, name, indexed):
        kernels = model.Kernel(self.flat(name)), model.Kernel(indexed)
        found = []
        for packet in set(self.packets(name)):
            for chain in model.TABLES[name]:
                met = [kernel.walk(chain, *packet) for kernel in kernels]
                if all(str(end).startswith('tap') for end in packet[1:3]):
                    # Two ports' chains commute, as they only return or drop.
                    met = [(sorted(each), each[-1:]) for each in met]
                if met[0] != met[1]:
                    found.append((chain, packet, met))
        return found


class IndexTest(testtools.TestCase):
    def test_every_packet_meets_the_same_targets_in_the_same_order(self):
        for count, name in itertools.product((0, 1, 2, 3, 60), model.TABLES):
            host = Host(count, count, SHARED, unfiltered=count // 5)
            self.assertEqual([], host.differences(name, host.indexed(name)))

    def test_among_2000_ports_a_packet_meets_under_150_rules(self):
        host = Host(3, 2000, subnets=40)
        kernels = {n: model.Kernel(host.indexed(n)) for n in model.TABLES}

        def rules_met(
            chain, device_in, physdev_in=None, physdev_out=None, ip=None
        ):
            for name in ('raw', 'nat'):
                kernels[name].walk(
                    'PREROUTING', device_in, physdev_in, None, ip
                )
            kernels['filter'].walk(
                chain, device_in, physdev_in, physdev_out, ip
            )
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
            host.addresses[tap] = [(1 << number % 128).to_bytes(16, 'big')]
        for name, (chain, *_) in model.TABLES.items():
            kernel = model.Kernel(host.indexed(name))
            self.assertLessEqual(kernel.depth(chain), 16)
            self.assertLessEqual(max(map(len, kernel.chains)), 28)

    def test_chains_whose_names_would_clash_get_others(self):
        host = Host(5, 40)
        with mock.patch.object(index, '_HASH_LENGTH', 2):
            indexed = host.indexed('filter')
        self.assertEqual([], host.differences('filter', indexed))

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
