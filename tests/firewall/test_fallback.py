# SPDX-License-Identifier: Apache-2.0
"""A faulty index gives way to Neutron's flat rules. No other fault does."""

import os
import pathlib
import shutil

from neutron.agent.linux import iptables_manager

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.iptables.driver import rules
from os_vif_internalport.iptables.driver import table
from tests.firewall import test_verdicts

PORT_COUNT = 6
FOREIGN = '-s 203.0.113.9/32 -j DROP'


def accept_in_every_shortcut():
    rules.Flat.fate = lambda *_: (rules.ACCEPT,)


def rename_a_parameter():
    modify = iptables_manager.IptablesManager._modify_rules
    iptables_manager.IptablesManager._modify_rules = (
        lambda self, lines, table, name: modify(self, lines, table, name)
    )


def add_what_the_kernel_refuses():
    indexed = table.indexed

    def faulty(lines, name, wrap_name, *others):
        loop = f'-A {wrap_name}-PREROUTING -j {wrap_name}-PREROUTING'
        extra = [loop] if name == 'raw' else []
        return [*indexed(lines, name, wrap_name, *others), *extra]

    table.indexed = faulty


def watch_restores(first=''):
    """Have each restore run these commands first, and log its input."""
    folder = pathlib.Path(os.environ['PATH'].partition(':')[0])
    (folder / 'log').write_text('')
    for family in ('iptables', 'ip6tables'):
        real = shutil.which(f'{family}-nft-restore')
        script = folder / f'{family}-restore'
        script.unlink()
        script.write_text(
            f'#!/bin/sh\ncd {folder}; family={family}\n'
            f'cat >input; cat input >>log\n{first}\nexec {real} "$@" <input\n'
        )
        script.chmod(0o755)


def lines_written():
    folder = pathlib.Path(os.environ['PATH'].partition(':')[0])
    return (folder / 'log').read_text().count('\n')


class FallbackTest(test_verdicts.TwoHostsTestCase):
    def restart_with(self, fault):
        self.start(5, port_count=PORT_COUNT)
        self.ours.call(fault)
        self.ours.start(firewall.INDEXED, self.cloud)
        self.assertSameVerdicts('the fault')

    def assertStates(self, filter_, raw, nat):
        """Those of the tables, the same in both IP versions."""
        states = [filter_, raw, *[nat] * test_verdicts.HAS_NAT]
        found = self.ours.states()
        self.assertEqual(2 * len(states), len(found))
        for state, each in zip(sorted(states * 2), sorted(found)):
            self.assertRegex(each, f'^{state}')

    def test_the_proof_catches_a_fault_of_the_builders(self):
        self.restart_with(accept_in_every_shortcut)
        self.assertStates(*['flat: a rule does not do as'] * 2, 'indexed')

    def test_other_internals_are_not_hooked(self):
        self.restart_with(rename_a_parameter)
        self.assertStates(*['flat: the IptablesManager of'] * 3)
        stocks, ours = (test_verdicts.lines(h.rules()) for h in self.hosts)
        self.assertEqual(
            [line for line in stocks if 'qbr+' not in line],
            [line for line in ours if '-x-' not in line],
        )

    def test_only_a_table_whose_index_is_refused_is_loaded_flat(self):
        self.restart_with(add_what_the_kernel_refuses)
        self.assertStates('indexed', 'flat: iptables refused', 'indexed')


class OthersFaultTest(test_verdicts.TwoHostsTestCase):
    def assertFailsAsStockDoes(self, first=''):
        for host in self.hosts:
            host.call(watch_restores, first)
            self.assertRaises(AssertionError, host.follow, self.cloud)
        self.assertEqual(test_verdicts.ALL_INDEXED, self.ours.states())
        self.assertNotIn('x-trial', self.ours.rules())
        stocks, ours = (host.call(lines_written) for host in self.hosts)
        self.assertLess(ours, stocks + 200)

    def assertRecovers(self):
        for host in self.hosts:
            host.call(watch_restores)
            host.follow(self.cloud)
        self.assertEqual(test_verdicts.ALL_INDEXED, self.ours.states())
        self.assertSameVerdicts('the recovery')

    def test_a_rule_that_stock_cannot_load_either(self):
        self.start(6, port_count=12)
        for version in (4, 6):
            self.cloud.add_port()
            bad = {'direction': 'ingress', 'ethertype': f'IPv{version}'}
            port = [*self.cloud.ports.values()][-1]
            port.is_secured, port.groups = True, ['bad']
            self.cloud.rules['bad'] = [{**bad, 'protocol': 'nonesuch'}]
            self.assertFailsAsStockDoes()
            self.cloud.rules['bad'] = [bad]
            self.assertRecovers()

    def test_a_failing_ip6tables_restore(self):
        self.start(7, port_count=12)
        for _ in range(2):
            self.cloud.add_port()
            self.assertFailsAsStockDoes('[ $family = iptables ] || exit 1')
        self.assertRecovers()

    def test_another_program_that_edits_forward_during_three_loads(self):
        self.start(8, port_count=PORT_COUNT)
        # Neutron moves its own rules back above these, by their positions.
        for _ in range(30):
            self.ours.call(
                programs.run, 'iptables', '-I', 'FORWARD', *FOREIGN.split()
            )
        self.ours.call(
            watch_restores,
            f"""if grep -q '^-[ID] FORWARD' input; then
                echo >>races
                [ $(wc -l <races) -gt 3 ] ||
                    for each in 1 2 3 4 5 6 7 8 9; do
                        iptables -D FORWARD {FOREIGN}
                    done
            fi""",
        )
        self.cloud.add_port()
        for host in self.hosts:
            host.follow(self.cloud)
        self.assertEqual(test_verdicts.ALL_INDEXED, self.ours.states())
        self.assertLess(self.ours.call(lines_written), 600)
        self.assertSameVerdicts('the race')
