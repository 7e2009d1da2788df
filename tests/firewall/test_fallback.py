# SPDX-License-Identifier: Apache-2.0
"""Whatever goes wrong, Neutron's flat rules are loaded, and we say why."""

from neutron.agent.linux import iptables_manager

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.neutron import index
from os_vif_internalport.neutron import table
from tests.firewall import test_verdicts


def drop_a_branch():
    build = index.Index.__init__

    def faulty(self, *args, **kwargs):
        build(self, *args, **kwargs)
        node, branch = next(
            (chain, rule)
            for chain in self.chains.values()
            for rule in chain
            if rule.is_goto
        )
        node.remove(branch)

    index.Index.__init__ = faulty


def rename_a_parameter():
    modify = iptables_manager.IptablesManager._modify_rules
    iptables_manager.IptablesManager._modify_rules = (
        lambda self, lines, table, name: modify(self, lines, table, name)
    )


def add_what_the_kernel_refuses():
    indexed = table.indexed

    def faulty(lines, name, wrap_name, *others):
        first = table.GROWING[name][0]
        loop = f'-A {wrap_name}-{first} -j {wrap_name}-{first}'
        return [*indexed(lines, name, wrap_name, *others), loop]

    table.indexed = faulty


class FallbackTest(test_verdicts.TwoHostsTestCase):
    def assertFallsBack(self, fault, reason):
        self.start(5)
        self.ours.call(fault)
        self.ours.start(firewall.INDEXED, self.cloud)

        states = self.ours.states()
        self.assertEqual(6, len(states))
        for state in states:
            self.assertIn(f'flat: {reason}', state)
        self.assertEqual(
            test_verdicts.lines(self.stock.rules()),
            [
                line
                for line in test_verdicts.lines(self.ours.rules())
                if 'x-state' not in line
            ],
        )
        self.assertSameVerdicts('the fault')

    def test_the_proof_catches_a_dropped_branch(self):
        self.assertFallsBack(drop_a_branch, 'a rule is lost')

    def test_other_internals_are_not_hooked(self):
        self.assertFallsBack(rename_a_parameter, 'the IptablesManager of')

    def test_a_load_that_is_refused_is_made_again_flat(self):
        self.assertFallsBack(add_what_the_kernel_refuses, 'iptables refused')
