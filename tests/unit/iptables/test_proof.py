# SPDX-License-Identifier: Apache-2.0
"""No fault of the builder's gets past the proof."""

import contextlib
import itertools
from unittest import mock

import testtools

from os_vif_internalport.iptables.driver import proof
from os_vif_internalport.iptables.driver import rules
from os_vif_internalport.iptables.driver import table
from tests.unit.iptables import model
from tests.unit.iptables import test_index


class PlantedFaultTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.host = test_index.Host(1, 8, unfiltered=2)

    def assertCaught(self, name='filter'):
        """The fault changes a packet's fate, and the proof says so."""
        with mock.patch.object(proof, 'Proof'):
            unproven = self.host.indexed(name)
        self.assertNotEqual([], self.host.differences(name, unproven))
        self.assertRaises(proof.Unproven, self.host.indexed, name)

    def test_a_fate_that_accepts_everything(self):
        self.patch(rules.Flat, 'fate', lambda *_: (rules.ACCEPT,))
        self.assertCaught()
        self.assertCaught('raw')

    def test_a_fate_that_mixes_up_the_directions(self):
        fate = rules.Flat.fate

        def mirrored(flat, chain, devices):
            fields, names = zip(*devices)
            return fate(flat, chain, [*zip(fields, names[::-1])])

        self.patch(rules.Flat, 'fate', mirrored)
        self.assertCaught()

    def test_runs_that_let_an_accept_pass_a_security_group(self):
        self.patch(rules.Flat, 'runs', lambda _, chain: [('all', chain)])
        self.assertCaught()

    def test_runs_that_keep_only_the_barriers(self):
        def runs(_, chain):
            groups = itertools.groupby(chain, lambda rule: bool(rule.device))
            return [(key, [*run]) for key, run in groups]

        self.patch(rules.Flat, 'runs', runs)
        self.assertCaught()

    def test_a_parser_that_misreads_a_target(self):
        parse = rules.parse

        def misread(text):
            rule = parse(text)
            return rule._replace(action=rule.action.replace('wi-i', 'wi-o'))

        self.patch(rules, 'parse', misread)
        self.assertCaught()

    def test_a_match_that_is_spelt_for_the_wrong_way(self):
        match = rules.match
        self.patch(
            rules,
            'match',
            lambda *a, **k: match(*a, **k).replace('-out tap+', '-in tap+'),
        )
        self.assertCaught()


class DamageTest(testtools.TestCase):
    RESPELLINGS = (
        *(('-g ', '-j '), ('-j n', '-g n'), ('-in ', '-out '), ('7', '6')),
        *(('+', ''), ('7+', '+'), (' --physdev-is-bridged', '')),
        *(('-s ', '-d '), ('-m physdev', '-s 10.0.0.0/25 -m physdev')),
        *(('--physdev-in', '! --physdev-in'), ('-i ', '-o ')),
    )

    def damage(self, chance, chains, how):
        for name in chains:
            chains[name] = [*chains[name]]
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
            chain[at] = chain[at].replace(*chance.choice(self.RESPELLINGS), 1)

    def test_whatever_damage_it_approves_is_harmless(self):
        host = test_index.Host(2, 12, test_index.SHARED, unfiltered=3)
        changes = ['drop', 'move', 'swap', 'copy', 'respell'] * 12
        approved = set()
        for name, how, which in itertools.product(
            model.TABLES, changes, ('check_index', 'check_shortcuts')
        ):
            check = getattr(proof.Proof, which)

            def damaged(*args, how=how, check=check):
                self.damage(host.chance, args[-1], how)
                check(*args)

            patch = mock.patch.object(proof.Proof, which, damaged)
            with patch, contextlib.suppress(proof.Unproven):
                approved.add((name, tuple(host.indexed(name))))
        self.assertGreater(len(approved), len(table.GROWING))
        for name, indexed in sorted(approved):
            self.assertEqual([], host.differences(name, indexed))
