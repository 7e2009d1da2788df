# SPDX-License-Identifier: Apache-2.0
"""Connections outlive restarts and changes of driver, but not their rules."""

import subprocess
import sys
import time

from os_vif_internalport.bpf import hooks
from tests.bpf import case
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host


class RevocationTest(case.GuestTestCase):
    def assertEndsBy(self, change, connection):
        bystander = self.connect(80)
        change()
        self.host.follow(self.cloud)
        self.assertEqual([False, True], self.goes_on(connection, bystander))
        self.assertEqual([False], self.host.passes(connection.tcp(frames.ACK)))

    def test_a_rule_a_member_and_an_address_take_their_connections_along(self):
        rules, port = self.cloud.rules['web'], self.cloud.ports[self.port_id]
        remote = {'remote_address_group_id': cloud_.ADDRESS_GROUP}
        rules.append(cloud_.rule('ingress', 'tcp', (22, 22), **remote))
        rules.append(cloud_.rule('egress', 'tcp', (25, 25)))
        self.cloud.address_group = ['203.0.113.9', case.PEER]
        self.host.start_agent(host.BPF, self.cloud)
        self.assertEndsBy(rules.pop, self.connect(25, True))
        self.assertEndsBy(self.cloud.address_group.pop, self.connect(22))
        outward = self.connect(443, True, peer='2001:db8:1::7')
        self.assertEndsBy(
            lambda: port.addresses.__setitem__(1, '2001:db8::99'), outward
        )

    def test_what_was_revoked_while_the_agent_was_down_ends_and_leaves_nothing(
        self,
    ):
        remote = {'remote_address_group_id': cloud_.ADDRESS_GROUP}
        self.cloud.rules['web'] += [cloud_.rule('ingress', 'tcp', **remote)]
        self.host.start_agent(host.BPF, self.cloud)
        maps = self.host.maps()
        before = (set(maps.addresses), set(maps.services))
        self.cloud.address_group = [case.PEER]
        self.cloud.rules['more'] = [cloud_.rule('egress')]
        other = self.cloud.add_port('more')
        self.host.follow(self.cloud)
        connection = self.connect(22)

        self.cloud.address_group = []
        del self.cloud.ports[other]
        self.host.start_agent(host.BPF, self.cloud)
        self.assertEqual([False], self.goes_on(connection))
        self.assertEqual(before, (set(maps.addresses), set(maps.services)))
        self.assertEqual([self.stem], list(maps.ports()))


class DriverTest(case.GuestTestCase):
    filters_bridges = True

    def attached(self):
        with self.host.inside():
            return hooks.attached(hooks.devices(self.stem).qvb, hooks.QVB[0])

    def leave(self, *options):
        with self.host.inside():
            return subprocess.run(
                [
                    sys.executable,
                    '-m',
                    'os_vif_internalport.bpf',
                    'leave',
                    *options,
                ],
                capture_output=True,
                text=True,
            )

    def test_a_restart_replaces_the_program_and_keeps_connections(self):
        # As Docker has it.
        self.host.run('iptables -P FORWARD DROP')
        self.host.start_agent(host.BPF, self.cloud)
        connections, old = self.connect_both_ways(), self.attached()
        self.host.kill_agent()
        self.host.maps().lease(-1)
        self.assertFiltered()
        connections += self.connect_both_ways()
        self.host.start_agent(host.BPF)
        self.assertNotIn(self.attached(), (old, None))
        self.assertFiltered()
        self.assertGoOn(*connections)
        self.host.follow(self.cloud)
        self.assertFiltered()
        self.assertGoOn(*connections)

    def test_idle_connections_come_from_stock_and_go_back(self):
        self.come_and_go_back(host.STOCK)

    def test_idle_connections_come_from_the_index_and_go_back(self):
        self.come_and_go_back('iptables_hybrid_indexed')

    def come_and_go_back(self, driver):
        self.cloud.rules['web'].append(cloud_.rule('egress', 'tcp', (25, 25)))
        self.host.start_agent(driver, self.cloud)
        connections = self.connect_both_ways()
        revoked = self.connect(25, True)
        self.host.start_agent(host.BPF)
        self.assertFiltered()
        connections += self.connect_both_ways()
        self.host.follow(self.cloud)
        self.assertNotIn('physdev', self.host.run('iptables-save'))
        self.assertNotIn('zone=', self.host.run('conntrack -L'))
        self.assertFiltered()
        self.assertGoOn(*connections[1::2], revoked)
        connections += self.connect_both_ways()
        stream = self.talk(443, True)
        self.host.passes(stream.udp(), stream.udp(back=True))
        self.cloud.rules['web'].pop()
        self.host.follow(self.cloud)

        self.assertEqual(2, self.leave().returncode)
        self.host.start_agent(driver)
        self.host.maps().lease(-1)
        self.assertEqual(1, self.leave().returncode)
        self.host.follow(self.cloud)
        done = self.leave()
        self.assertEqual((0, ''), (done.returncode, done.stderr))
        self.assertIsNone(self.attached())
        self.assertNotIn('internalport_bpf', self.host.run('nft list tables'))
        self.assertNotIn('devgroup', self.host.run('iptables-save'))
        self.assertFiltered()
        self.assertGoOn(*connections)
        self.assertEqual([True], self.host.passes(stream.udp(back=True)))
        self.assertEqual([False], self.goes_on(revoked))

    def test_a_driver_that_comes_unannounced_rules_within_10_seconds(self):
        self.cloud.rules['web'].append(cloud_.rule('ingress', 'udp', (22, 22)))
        self.host.start_agent(host.BPF, self.cloud)
        self.host.kill_agent()
        deadline = time.monotonic() + 10
        self.cloud.rules['web'].pop()
        later = self.cloud.add_port('web')
        self.host.start_agent(host.STOCK, self.cloud)
        time.sleep(max(deadline - time.monotonic(), 0))
        self.assertFiltered()
        self.assertFiltered(later)
