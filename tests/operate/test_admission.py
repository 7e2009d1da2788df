# SPDX-License-Identifier: Apache-2.0
"""Nobody reconnects a running guest that would then be open."""

import subprocess

from scapy.layers import inet

from os_vif_internalport import conf
from os_vif_internalport.host import presence
from os_vif_internalport.operate import reconnect
from tests import compute_host
from tests.compute_host import ip
from tests.operate import guests

GROUPS = {
    'ssh': [
        guests.rule('ingress', version, 'tcp', (22, 22)) for version in (4, 6)
    ]
}
OLD_GUARD = '-i {} -m comment --comment internalport-guard -j DROP'


def run(command):
    return compute_host.run(*command.split())


class AdmissionTestCase(guests.TestCase):
    def setUp(self):
        super().setUp()
        self.guest = self.add_guest(['ssh'])
        self.secure(GROUPS)
        self.prefix = self.firewall.driver.iptables.wrap_name

    def reaches(self, port, guest=None):
        """Return the IP versions in which a connection to it gets through."""
        self.await_forwarding((guest or self.guest).port.qbr)
        return {
            version
            for version, remote in guests.REMOTE.items()
            if (guest or self.guest).passes(
                False, remote, inet.TCP(dport=port)
            )
        }


class ReconnectionTest(AdmissionTestCase):
    def reconnections(self, damage):
        """Yield whether each of those who may reconnect the guest did."""
        port = self.guest.port
        host = conf.read().host()
        for reconnect_it in (
            port.plug,
            lambda: reconnect.run(host),
            lambda: self.internalport('repair --agent-timeout 1', 1),
        ):
            ip(f'link set {port.qvb} nomaster')
            host.firewall.lift_guard()
            run(damage)
            reconnect_it()
            yield 'master' in compute_host.links()[port.qvb]

    def test_where_the_guard_can_close_it_the_guest_is_connected_closed(self):
        for damage in (
            f'ip6tables -F {self.prefix}-FORWARD',
            'iptables -F FORWARD',
        ):
            for is_connected in self.reconnections(damage):
                self.assertTrue(is_connected)
                self.assertEqual(set(), self.reaches(23))

    def test_where_it_cannot_the_guest_stays_cut_off(self):
        own = f'{self.prefix}-i{self.guest.port.id[:10]}'
        for damage in (
            'iptables -I FORWARD -m mark --mark 1 -j ACCEPT',
            f'ip6tables -F {own}',
        ):
            self.assertEqual([False] * 3, [*self.reconnections(damage)])
            self.secure(GROUPS)
        self.assertIn(
            'stays cut off, as its guest would be open', self.log.output
        )
        self.internalport('repair')
        self.assertEqual(({4, 6}, set()), (self.reaches(22), self.reaches(23)))


class GuardTest(AdmissionTestCase):
    def guard(self):
        conf.read().host().firewall.guard()

    def test_only_a_port_without_rules_is_closed(self):
        unsecured = self.add_guest([], is_secured=False)
        trusted = self.add_guest([])
        self.guests.remove(trusted)
        self.firewall.driver.process_trusted_ports([trusted.port.id])
        self.secure(GROUPS)
        bare = self.add_guest([])
        run('iptables -A FORWARD -j ACCEPT')
        self.assertEqual({4, 6}, self.reaches(23, bare))

        self.guard()
        self.assertEqual(set(), self.reaches(23, bare))
        for guest, port in ((self.guest, 22), (unsecured, 23), (trusted, 23)):
            self.assertEqual({4, 6}, self.reaches(port, guest))
        problems = {
            port_id: [text.partition(':')[0] for text in row['problems']]
            for port_id, row in self.listing('status', 'port', 1).items()
            if row['problems']
        }
        self.assertEqual({bare.port.id: ['blocked']}, problems)

    def test_a_guard_from_before_the_agents_start_lets_its_rules_work(self):
        run('nft flush ruleset')
        self.guard()
        self.assertEqual(set(), self.reaches(22))
        self.secure(GROUPS)
        self.assertEqual(({4, 6}, set()), (self.reaches(22), self.reaches(23)))

    def test_the_guard_moves_to_the_kind_of_iptables_that_the_agent_uses(self):
        saved = {
            name: run(f'{name}-save') for name in ('iptables', 'ip6tables')
        }
        run('nft flush ruleset')
        self.guard()
        for name, text in saved.items():
            restore = [f'{name}-legacy-restore']
            subprocess.run(restore, input=text, text=True, check=True)
            for table in ('filter', 'nat', 'raw'):
                for change in ('-X', '-F'):
                    self.addCleanup(run, f'{name}-legacy -t {table} {change}')
        self.guard()
        self.assertEqual(({4, 6}, set()), (self.reaches(22), self.reaches(23)))
        self.assertEqual(set(), self.reaches(23, self.add_guest([])))
        self.internalport(f'status --port {self.guest.port.id}')

    def test_ports_own_guards_give_way_to_the_hosts(self):
        bare = self.add_guest([])
        for port in (self.guest.port, bare.port):
            for program in ('iptables', 'ip6tables'):
                run(f'{program} -I FORWARD 3 {OLD_GUARD.format(port.qbr)}')
            note = f'external_ids:internalport-guard-{port.id}={port.qbr}'
            self.switch.vsctl('set', 'Open_vSwitch', '.', note)
        self.guest.port.plug(), bare.port.plug()
        self.assertEqual(1, run('ip6tables -S').count('internalport-guard'))
        self.assertNotIn('internalport-guard', str(self.notes()))
        self.assertEqual(
            ({4, 6}, set()), (self.reaches(22), self.reaches(22, bare))
        )

    def test_it_is_lifted_from_a_host_that_is_stock_again(self):
        self.bound_port().unplug()
        self.guard()
        with presence.announce(presence.DRIVER):
            self.internalport('convert --to veth')
        self.assertIn('internalport-guard', run('iptables -S'))
        self.internalport('convert --to veth')
        self.assertNotIn('internalport', run('nft list ruleset'))
