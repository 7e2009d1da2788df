# SPDX-License-Identifier: Apache-2.0
"""Connections outlive restarts and changes of driver, but not their rules."""

import time

from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf.policy import tries
from os_vif_internalport.kernel import netlink
from tests.bpf import agent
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

        def stored():
            return [set(maps.by_name[name]) for name in tries.NAMES]

        before = stored()
        self.cloud.address_group = [case.PEER]
        self.cloud.rules['more'] = [cloud_.rule('egress')]
        other = self.cloud.add_port('more')
        self.host.follow(self.cloud)
        connection = self.connect(22)

        self.cloud.address_group = []
        del self.cloud.ports[other]
        self.host.kill_agent()
        self.host.unplug(other)
        self.host.start_agent(host.BPF, self.cloud)
        self.assertEqual([False], self.goes_on(connection))
        host.wait_for(lambda: stored() == before)
        self.assertNotIn(other[:11], self.host.run('nft list ruleset'))
        self.assertEqual([self.short_id], list(maps.ports()))


class DriverTest(case.GuestTestCase):
    filters_bridges = True

    def attached(self):
        with self.host.inside():
            return hooks.attached(
                hooks.devices(self.short_id).qvb, hooks.QVB[0]
            )

    def test_a_restart_replaces_the_program_and_keeps_connections(self):
        # As Docker has it.
        self.host.run('iptables -P FORWARD DROP')
        self.host.start_agent(host.BPF, self.cloud)
        connections, old = self.connect_both_ways(), self.attached()
        self.host.kill_agent()
        self.host.maps().beat(-1)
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

    def assertKept(self, cause):
        done = self.host.leave()
        self.assertEqual(1, done.returncode, done.stderr)
        self.assertRegex(
            done.stdout, f'tap{self.short_id}: kept, as .*{cause}'
        )
        self.assertFiltered()

    def test_a_port_is_freed_only_if_iptables_really_filters_it(self):
        self.host.start_agent(host.BPF, self.cloud)
        self.host.start_agent(host.STOCK, self.cloud)
        self.host.run('ip6tables -I FORWARD -p udp -j ACCEPT')
        self.assertKept('iptables would not filter it')
        self.host.run('ip6tables -D FORWARD 1')
        self.host.run('sysctl net.bridge.bridge-nf-call-iptables=0')
        self.assertKept('bridge-nf-call-iptables')
        self.assertEqual(0, self.host.leave('--force').returncode)
        self.assertEqual(case.OPEN, self.probe())

    def test_without_security_groups_a_port_passes_all(self):
        self.host.start_agent(host.BPF, self.cloud)
        self.host.start_agent(host.BPF, enable_security_group=False)
        later = self.cloud.add_port('web')
        self.host.plug(later)
        # As the agent does when a port goes.
        self.host.call(cloud_.remove_a_stranger)
        self.assertEqual(case.OPEN * 2, self.probe() + self.probe(later))

    def test_the_takeover_walks_conntrack_once_and_misses_nothing(self):
        others = [self.cloud.add_port('web') for _ in range(3)]
        self.host.start_agent(host.STOCK, self.cloud)
        connections = [self.connect(80, port_id=each) for each in others]
        half_open = self.talk(443, True)
        self.host.passes(half_open.handshake()[0])
        walks = agent.FORK.Value('i')
        has_walked, may_go_on = agent.FORK.Event(), agent.FORK.Event()

        def count_walks():
            stream = netlink.stream

            def counted(*request):
                yield from stream(*request)
                walks.value += 1
                has_walked.set()
                may_go_on.wait()

            netlink.stream = counted

        self.host.start_agent(host.BPF, prepare=count_walks)
        self.host.agent.tell(self.cloud)
        self.assertTrue(has_walked.wait(host.PATIENCE_S))
        connections += self.connect_both_ways()
        self.host.passes(*half_open.handshake()[1:])
        may_go_on.set()
        self.host.agent.wait()
        self.assertEqual(1, walks.value)
        self.assertNotIn('zone=', self.host.run('conntrack -L'))
        self.assertGoOn(*connections, half_open)

    def test_a_port_that_the_takeover_leaves_out_is_closed_until_updated(self):
        self.cloud.add_port('web')
        self.host.start_agent(host.STOCK, self.cloud)
        connections = self.connect_both_ways()
        self.host.start_agent(host.BPF, self.cloud.without(self.port_id))
        self.assertEqual(case.CLOSED, self.probe())
        self.assertEqual({'NO_RULES'}, self.host.notices(self.port_id))
        self.host.call(self.cloud.update_of(self.port_id))
        self.assertFiltered()
        self.assertGoOn(*connections)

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

        self.assertEqual(2, self.host.leave().returncode)
        self.host.start_agent(driver)
        self.assertKept('iptables has no rules for it')
        self.host.follow(self.cloud)
        self.assertFiltered()
        done = self.host.leave()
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
        self.host.make_anew(self.port_id, 'qvb')
        self.assertEqual(case.CLOSED, self.probe())
        self.assertEqual(0, self.host.leave().returncode)
        self.assertFiltered()
