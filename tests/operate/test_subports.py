# SPDX-License-Identifier: Apache-2.0
"""What the commands say of a trunk's subports."""

import re

from tests.bpf import agent
from tests.bpf import cloud as cloud_
from tests.bpf import host
from tests.bpf import test_restarts
from tests.bpf import trunks
from tests.compute_host import run
from tests.operate import commands

WEB = cloud_.rule('ingress', 'tcp', (80, 80))


class SubportTest(commands.TestCase):
    def setUp(self):
        super().setUp()
        self.addCleanup(run, 'nft', 'flush', 'ruleset')
        self.cloud = cloud_.Cloud()
        self.cloud.rules |= {'web': [WEB], 'odd': [WEB]}
        parent_id = self.cloud.add_port('web')
        self.secured = self.cloud.add_port('odd')
        self.open = self.cloud.add_port()
        self.cloud.ports[self.open].is_secured = False
        self.parent = self.port(parent_id, bridge=trunks.bridge(parent_id))
        self.parent.plug()
        self.start(host.BPF, ovsdb=self.switch.connection)
        self.tell(trunks.wiring(parent_id, {self.secured: 7, self.open: 8}))

    def start(self, driver, **options):
        if hasattr(self, 'agent'):
            self.agent.kill()
        self.agent = agent.Agent(driver, **options)
        self.addCleanup(self.agent.kill)
        self.agent.wait()

    def tell(self, what):
        self.agent.tell(what)
        self.agent.wait()

    def assertFaults(self, *expected):
        """Of the parent, the subport with port security, and the other."""
        rows = self.listing('status', 'port', int(any(expected)))
        found = [
            ' '.join(each.partition(':')[0] for each in rows[port]['problems'])
            for port in (self.parent.id, self.secured, self.open)
        ]
        self.assertEqual([*expected], found)

    def changing(self):
        said = self.internalport('rehearse --firewall bpf_hybrid').stdout
        return re.findall(
            r'subport (\S+), VLAN (\d+) of the port (\S+),', said
        )

    def explain(self, port_id, number):
        return self.internalport(
            f'explain --port {port_id} --direction ingress --protocol tcp '
            f'--address 198.51.100.7 --dst-port {number}'
        ).stdout

    def test_under_iptables_one_is_unfiltered_and_stops_nothing(self):
        self.agent.kill()
        self.internalport('leave')
        self.start(host.STOCK)
        self.tell(self.cloud)
        self.assertFaults('', 'unfiltered', '')
        self.assertEqual(
            [(self.secured, '7', self.parent.id)], self.changing()
        )
        self.assertIn(
            'ports{health="unfiltered",link="subport"} 1',
            self.internalport('metrics').stdout,
        )
        said = self.internalport(f'rules --port {self.secured}').stderr
        self.assertRegex(said, f'{self.secured} may pass more .* subports')
        self.assertRegex(self.explain(self.secured, 22), 'subports\nIt passes')
        self.assertIn('It passes', self.explain(self.open, 22))
        # The check for the agent's OpenFlow connection fails in any case.
        checks = self.listing('check --firewall', 'check', 1)
        self.assertEqual('ok', checks['ports']['result'])
        self.assertEqual('warning', checks['security_groups']['result'])
        self.assertIn(self.secured, checks['security_groups']['detail'])
        self.assertNotIn(self.parent.id, self.internalport('repair').stdout)

    def test_under_bpf_each_is_listed_as_what_it_is(self):
        self.tell(self.cloud.without(self.secured))
        self.assertFaults('', 'blocked', '')
        self.assertIn('It is dropped', self.explain(self.secured, 80))
        self.tell(self.cloud)
        [row] = self.listing(f'status --port {self.secured}', 'port').values()
        self.assertEqual(
            ['subport', 7, self.parent.id, self.parent.instance.uuid, []],
            [
                row[k]
                for k in ('link', 'vlan', 'parent', 'instance', 'problems')
            ],
        )
        self.assertEqual([], self.changing())
        self.assertRegex(self.explain(self.secured, 80), 'odd.*\nIt passes')
        self.assertIn('It is dropped', self.explain(self.secured, 22))
        rules = self.listing(f'rules --port {self.secured}', 'security_group')
        self.assertEqual(self.secured, rules['odd']['port'])
        self.cloud.rules['odd'] = [WEB] * 10_001
        self.tell(self.cloud)
        self.assertFaults('', 'closed', '')
        listed = run('nft', 'list set bridge internalport_bpf trunks')
        self.assertIn(f'"{self.secured[:11]}" . "too_many_rules"', listed)

        self.agent.kill()
        run('nft', 'flush', 'ruleset')
        self.assertFaults('', 'unknown', 'unknown')

    def test_under_the_last_releases_program_they_are_unfiltered(self):
        self.agent.kill()
        self.internalport('leave')
        released = test_restarts.check_out(self, test_restarts.LAYOUT_1)
        self.start(host.BPF, prepare=released)
        self.tell(self.cloud)
        self.assertFaults('', 'unfiltered', 'unfiltered')
