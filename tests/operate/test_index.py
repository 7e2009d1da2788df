# SPDX-License-Identifier: Apache-2.0
"""What the commands say of our firewall driver."""

from unittest import mock

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.iptables.driver import table
from tests.operate import commands


class IndexTest(commands.TestCase):
    firewall_driver = firewall.INDEXED

    def finding(self, arguments, name, driver=firewall.INDEXED):
        (self.folder / 'agent.ini').write_text(
            f'[securitygroup]\nfirewall_driver = {driver}\n'
        )
        arguments = f'check {arguments} --agent-config-file agent.ini'
        row = self.listing(arguments, 'check', status=1)[name]
        return f'{row["result"]}: {row["detail"]}'

    def test_an_indexed_host_is_healthy_and_needs_the_package(self):
        self.bound_port(), self.bound_port('veth')
        self.assertEqual('', self.internalport('status').stderr)
        self.assertEqual(
            'ok: the live chains are indexed',
            self.finding('--firewall', 'firewall_index'),
        )
        self.assertIn('failed', self.finding('--uninstall', 'firewall_driver'))

    def test_a_port_without_rules_is_seen_among_indexed_ones(self):
        self.bound_port()
        self.bound_port(filtered=False)
        self.assertIn('blocked', self.internalport('status', 1).stdout)

    def test_one_table_that_stays_flat_shows_with_its_reason(self):
        indexed = table.indexed

        def failing_for_nat(lines, name, *args):
            if name == 'nat':
                raise ValueError('a "planted" fault')
            return indexed(lines, name, *args)

        with mock.patch.object(table, 'indexed', failing_for_nat):
            self.bound_port()
        self.assertIn('a planted fault', self.internalport('status', 1).stderr)
        self.assertRegex(
            self.finding('--firewall', 'firewall_index'),
            'failed: .* a planted fault',
        )

    def test_an_agent_that_was_not_restarted_is_seen(self):
        self.firewall = firewall.Firewall(firewall.STOCK)
        self.bound_port()
        self.assertIn(
            "failed: the rules are still stock's",
            self.finding('--firewall', 'firewall_index'),
        )
