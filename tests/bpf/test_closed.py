# SPDX-License-Identifier: Apache-2.0
"""No packet goes round the firewall. br_netfilter is off throughout."""

import os
import pathlib
import signal
import socket

import fixtures

from os_vif_internalport.bpf import hooks
from os_vif_internalport.kernel import tc
from tests.bpf import case
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host


class ClosedTest(case.GuestTestCase):
    def setUp(self):
        super().setUp()
        self.host.start_agent(host.BPF, self.cloud)

    def test_a_port_passes_nothing_before_its_rules_or_after_them(self):
        port_id = self.cloud.add_port('web')
        self.host.plug(port_id)
        self.assertEqual(case.CLOSED, self.probe(port_id))
        self.host.follow(self.cloud)
        self.assertFiltered(port_id)
        port = self.cloud.ports.pop(port_id)
        self.host.follow(self.cloud)
        self.cloud.ports[port_id] = port
        self.assertEqual(case.CLOSED, self.probe(port_id))

    def test_the_guard_comes_back_when_nftables_is_flushed(self):
        port_id = self.cloud.add_port('web')
        self.host.plug(port_id)
        for what in ('ruleset', 'table bridge internalport_bpf'):
            self.host.run(f'nft flush {what}')
            host.wait_for(lambda: self.probe(port_id) == case.CLOSED)

    def test_a_new_tap_is_filtered_while_the_agent_is_down(self):
        connections = self.connect_both_ways()
        self.host.kill_agent()
        self.host.make_anew(self.port_id, 'tap')
        self.assertEqual([False] * 2, self.probe()[2:])
        self.host.maps().beat(-1)
        self.assertFiltered()
        self.assertGoOn(*connections)

    def test_a_new_qvb_is_closed_until_it_is_filtered(self):
        connections = self.connect_both_ways()
        # However late the agent notices it.
        os.kill(self.host.agent.pid, signal.SIGSTOP)
        self.host.run(
            'nft flush set bridge internalport_bpf lease ; add element bridge '
            'internalport_bpf lease { ether timeout 1h }'
        )
        self.host.make_anew(self.port_id, 'qvb')
        self.assertEqual(case.CLOSED, self.probe(self.port_id))
        os.kill(self.host.agent.pid, signal.SIGCONT)
        host.wait_for(lambda: self.probe() == case.FILTERED)
        self.assertGoOn(*connections)

    def passes_tagged(self, port_id):
        """Try an allowed packet and ARP, either way."""
        arp = frames.ethernet('02:00:00:00:00:03', 0x0806, bytes(46))
        steps = [
            self.talk(service, is_guests, port_id).udp()
            for service, is_guests in ((80, False), (443, True))
        ]
        return self.host.passes(
            *(
                step._replace(frames=[frames.tagged(frame, 7)])
                for step in steps
                for frame in (*step.frames, arp)
            )
        )

    def test_tagged_frames_pass_once_the_agent_has_taken_the_device_up(self):
        """Until then, a new port is a trunk of every tenant's VLAN."""
        port_id, other = self.cloud.add_port(), self.cloud.add_port()
        for each in (port_id, other):
            self.cloud.ports[each].is_secured = False
        self.host.plug(port_id)
        self.assertEqual(case.CLOSED, self.passes_tagged(port_id))
        self.host.follow(self.cloud)
        self.assertEqual(case.OPEN, self.passes_tagged(port_id))

        # As in a hard reboot between two of the agent's looks.
        self.host.make_anew(port_id, 'qvb')
        host.wait_for(lambda: self.probe(port_id) == case.OPEN)
        self.cloud.ports[port_id].addresses.append('192.0.2.99')
        self.host.follow(self.cloud)
        self.assertEqual(case.CLOSED, self.passes_tagged(port_id))

        self.host.start_agent(host.BPF)
        self.assertEqual(case.CLOSED, self.passes_tagged(port_id))
        self.assertEqual(case.OPEN, self.passes_tagged(other))
        self.host.follow(self.cloud)
        self.assertEqual(case.OPEN, self.passes_tagged(port_id))

    def test_none_passes_a_port_with_port_security(self):
        self.assertEqual(case.CLOSED, self.passes_tagged(self.port_id))
        self.assertEqual({'VLAN': 4}, self.host.drops(self.port_id))

    def test_a_known_port_that_is_remade_is_closed_with_no_agent(self):
        connections = self.connect_both_ways()
        self.host.kill_agent()
        self.host.end_heartbeat()
        self.host.make_anew(self.port_id, 'qvb')
        self.assertEqual(case.CLOSED, self.probe())
        self.host.start_agent(host.BPF)
        self.assertFiltered()
        self.assertGoOn(*connections)

    def test_so_is_one_whose_guest_is_hard_rebooted(self):
        self.host.kill_agent()
        self.host.end_heartbeat()
        # The maps go too, with the host's only port.
        self.host.unplug(self.port_id)
        self.host.plug(self.port_id)
        for _ in range(2):
            self.assertEqual(case.CLOSED, self.probe())
            self.assertEqual(case.CLOSED, self.passes_tagged(self.port_id))
            self.host.start_agent(host.BPF)
            self.host.kill_agent()
            self.host.end_heartbeat()
        self.host.start_agent(host.BPF, self.cloud)
        self.assertFiltered()

    def test_a_port_whose_filters_cannot_be_attached_is_closed_alone(self):
        port_id, other = self.cloud.add_port('web'), self.cloud.add_port('web')
        self.host.plug(port_id)
        self.host.plug(other)
        qvb = f'dev qvb{port_id[:11]}'
        self.host.run(f'tc qdisc add {qvb} clsact')
        self.host.run(f'tc filter add {qvb} egress prio 1 u32 match u32 0 0')
        self.host.agent.tell(self.cloud)
        self.host.agent.wait()
        self.host.await_shortcuts([other])
        self.assertEqual(case.CLOSED, self.probe(port_id))
        self.assertFiltered(other)
        self.host.run(f'tc filter del {qvb} egress prio 1')
        host.wait_for(lambda: self.probe(port_id) == case.FILTERED)

    def test_filters_that_were_deleted_come_back(self):
        self.host.run(f'tc qdisc del dev qvb{self.short_id} clsact')
        host.wait_for(lambda: self.probe() == case.FILTERED)

    def test_an_ingress_qdisc_on_qvb_does_not_leave_one_way_open(self):
        port_id = self.cloud.add_port('web')
        self.host.plug(port_id)
        self.host.run(f'tc qdisc add dev qvb{port_id[:11]} ingress')
        self.host.follow(self.cloud)
        self.assertFiltered(port_id)

    def test_a_tag_of_vlan_0_hides_nothing(self):
        for is_guests, service in ((False, 80), (True, 443)):
            steps = [self.talk(s, is_guests).udp() for s in (service, 22, 22)]
            once, twice = (
                [
                    step._replace(frames=[frames.tagged(*step.frames, 0)])
                    for step in each
                ]
                for each in (steps[:2], steps[2:])
            )
            twice[0].frames[0] = frames.tagged(*twice[0].frames, 0)
            self.assertEqual(
                [True, False, False], self.host.passes(*once, *twice)
            )

    def test_a_fragment_cannot_rewrite_the_ports(self):
        talk = self.talk(80)
        segment = frames.tcp(talk.ports, frames.SYN, data=bytes(60))
        first, overlapping, later = (
            host.Step(
                self.port_id,
                False,
                [frames.ip(*talk.ends, frames.TCP, data, fragment=where)],
            )
            for data, where in (
                (segment[:32], (1, 0, True)),
                (segment[8:], (1, 8, False)),
                (segment[32:], (1, 32, False)),
            )
        )
        self.assertEqual(
            [False, True, False, True],
            self.host.passes(overlapping, first, overlapping, later),
        )
        self.assertEqual({'FRAGMENT': 2}, self.host.drops(self.port_id))

    def test_a_guest_cannot_reach_the_host_through_its_bridge(self):
        self.host.kill_agent()
        self.host.maps().beat(-1)
        self.host.run(
            f'ip link set qbr{self.short_id} address 02:00:00:00:00:00'
        )
        self.host.run(f'ip address add 192.0.2.200/24 dev qbr{self.short_id}')
        step = self.talk(443, True, peer='192.0.2.200').udp()
        # Without UDP's checksum, which the host would check.
        frame = step.frames[0][:40] + bytes(2) + step.frames[0][42:]
        with self.host.inside():
            server = socket.socket(type=socket.SOCK_DGRAM)
            guest = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            guest.bind((f't{self.short_id}', 0))
            bridge = hooks.devices(self.short_id).qbr
        with server, guest:
            server.bind(('192.0.2.200', 443))
            server.settimeout(0.3)
            guest.send(frame)
            self.assertRaises(socket.timeout, server.recv, 100)
            with self.host.inside():
                tc.delete_qdisc(bridge, 'clsact')
            # As when the bridge is made anew.
            guest.send(frame)
            self.assertRaises(socket.timeout, server.recv, 100)
            self.host.run('nft delete table bridge internalport_bpf')
            server.settimeout(host.PATIENCE_S)
            guest.send(frame)
            self.assertEqual(80, len(server.recv(100)))

    def test_a_rule_that_cannot_be_expressed_allows_nothing(self):
        self.cloud.rules['web'] += [
            cloud_.rule('ingress', 'carrier-pigeon'),
            cloud_.rule('ingress', 'udp', (22, None)),
            cloud_.rule('egress', dest_ip_prefix='no address'),
        ]
        self.host.follow(self.cloud)
        self.assertFiltered()
        self.assertEqual(3, self.host.maps().report(0).refused_rules)
        self.assertEqual({'REFUSED_RULES'}, self.host.notices(self.port_id))


class RefusalTest(case.GuestTestCase):
    filters_bridges = True

    def test_an_agent_that_cannot_load_it_leaves_the_old_rules(self):
        self.host.start_agent(host.STOCK, self.cloud)
        connections = self.connect_both_ways()
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        broken = host.compile_with(
            folder, 'filter.h', 'if (!host || !port || ', 'if (!host || '
        )
        error = self.assertRaises(
            host.AgentError, self.host.start_agent, host.BPF, None, broken
        )
        self.assertIn('bpf_hybrid cannot run on this host', str(error))
        self.assertIn('invalid mem access', str(error))
        self.assertNotIn('bridge', self.host.run('nft list tables'))
        self.assertFiltered()
        self.assertGoOn(*connections)
