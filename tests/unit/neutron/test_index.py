# SPDX-License-Identifier: Apache-2.0
import contextlib
import itertools
import random
from unittest import mock

import testtools

from os_vif_internalport.neutron import index
from os_vif_internalport.neutron import rules
from os_vif_internalport.neutron import table
from tests.unit.neutron import model

SHARED = (0, 1, 1, 2, 3, 5, 10)


def packets(name, stems, chance):
    """Each port's own packets, and odd ones that mix it with another port."""
    for stem in (*stems, 'ffffffff-ff'):
        other = chance.choice(stems or ['0'])
        own = [f'tap{stem}', f'qvb{stem}']
        ends = [*own, f'tap{other}', None]
        for device_in in (f'qbr{stem}', f'qbr{other}'):
            for way_in, way_out in itertools.permutations(ends, 2):
                yield device_in, way_in, way_out if name == 'filter' else None
        yield own[1], None, None


def differences(name, flat, indexed, chosen):
    kernels = model.Kernel(flat), model.Kernel(indexed)
    for chain, packet in itertools.product(model.TABLES[name], chosen):
        met = [kernel.walk(chain, *packet) for kernel in kernels]
        if all(str(way).startswith('tap') for way in packet[1:]):
            # Two ports' chains commute, as they only return or drop.
            met = [(sorted(each), each[-1:]) for each in met]
        if met[0] != met[1]:
            yield chain, packet, met


class IndexTest(testtools.TestCase):
    def host(self, chance, count):
        stems = model.stems(chance, count, SHARED)
        unfiltered = chance.sample(stems, count // 5)
        return stems, [s for s in stems if s not in unfiltered], unfiltered

    def test_every_packet_meets_the_same_targets_in_the_same_order(self):
        chance = random.Random(1)
        for count, name in itertools.product((0, 1, 2, 17, 60), model.TABLES):
            stems, *kinds = self.host(chance, count)
            flat = model.flat(name, *kinds)
            indexed = table.indexed(flat, name, model.WRAP)
            chosen = list(packets(name, stems, chance))
            self.assertEqual(
                [], list(differences(name, flat, indexed, chosen))
            )

    def test_the_proof_catches_any_dropped_rule_and_any_harmful_change(self):
        def drop(chains, chain, at):
            del chain[at]

        def move(chains, chain, at):
            chance.choice(list(chains.values())).append(chain.pop(at))

        def swap(chains, chain, at):
            chain[at], chain[at - 1] = chain[at - 1], chain[at]

        def copy(chains, chain, at):
            chance.choice(list(chains.values())).insert(0, chain[at])

        def respell(chains, chain, at):
            pairs = [
                ('-g ', '-j '),
                ('-j n', '-g n'),
                ('-in ', '-out '),
                ('7', '6'),
            ]
            pairs += [('+', ''), ('7+', '+'), (' --physdev-is-bridged', '')]
            text = chain[at].text.replace(*chance.choice(pairs), 1)
            chain[at] = chain[at]._replace(text=text)

        chance = random.Random(2)
        build = index.build
        stems, *kinds = self.host(chance, 24)
        for name, change in itertools.product(
            model.TABLES, [drop, move, swap, copy, respell] * 25
        ):

            def faulty(*args, change=change, **kwargs):
                chains = build(*args, **kwargs)
                chain = chance.choice(list(chains.values()))
                change(chains, chain, chance.randrange(len(chain)))
                return chains

            flat = model.flat(name, *kinds)
            with (
                mock.patch.object(index, 'build', faulty),
                contextlib.suppress(rules.Unexpected),
            ):
                indexed = table.indexed(flat, name, model.WRAP)
                self.assertIsNot(drop, change)
                chosen = list(packets(name, stems, chance))
                self.assertEqual(
                    [], list(differences(name, flat, indexed, chosen))
                )

    def test_among_2000_ports_a_packet_meets_under_150_rules(self):
        stems = model.stems(random.Random(3), 2000)
        kernels = {
            name: model.Kernel(
                table.indexed(model.flat(name, stems), name, model.WRAP)
            )
            for name in model.TABLES
        }

        def rules_met(chain, *packet):
            for name in ('raw', 'nat'):
                kernels[name].walk('PREROUTING', *packet[:2])
            kernels['filter'].walk(chain, *packet)
            return sum(kernel.rules_met for kernel in kernels.values())

        most = max(
            rules_met('FORWARD', f'qbr{stem}', *ends)
            for stem in stems
            for ends in itertools.permutations((f'tap{stem}', f'qvb{stem}'))
        )
        self.assertLess(most, 150)
        self.assertLess(rules_met('INPUT', 'eth0'), 10)

    def test_ids_that_branch_at_every_character_stay_within_16_chains(self):
        stems = model.stems(random.Random(4), 200, shared=range(11))
        for name, (chain, *_) in model.TABLES.items():
            kernel = model.Kernel(
                table.indexed(model.flat(name, stems), name, model.WRAP)
            )
            for stem in stems:
                # Outside its own bridge, a packet takes the longest way.
                kernel.walk(
                    chain, f'qbr{stem}', 'tap77777777-70', f'tap{stem}'
                )
                # A port's chain and the one that it calls come on top.
                self.assertLess(kernel.depth + 2, 16)
            self.assertLessEqual(max(map(len, kernel.chains)), 28)

    def test_one_more_port_changes_few_rules(self):
        *stems, last = model.stems(random.Random(5), 201)
        before, after = (
            set(table.indexed(model.flat('filter', s), 'filter', model.WRAP))
            for s in (stems, [*stems, last])
        )
        self.assertLess(len(before ^ after), 20)

    def test_a_rule_of_an_unknown_form_is_refused(self):
        for rule in ('-p tcp -j DROP', '-i tap+ -j DROP', '-i tap1 -j RETURN'):
            lines = [
                *model.flat('nat', ['1']),
                f'-A {model.WRAP}-PREROUTING {rule}',
            ]
            self.assertRaises(
                rules.Unexpected, table.indexed, lines, 'nat', model.WRAP
            )
