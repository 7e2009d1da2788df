# SPDX-License-Identifier: Apache-2.0
"""Whatever changes, a route does not outlast it."""

import select
import socket
import time

import pyroute2
from pyroute2.netlink import rtnl

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf.bypass import reading
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import tc
from tests.bpf import frames
from tests.bypass import case
from tests.bypass import cloud
from tests.bypass import traffic

A, B, C = cloud.A, cloud.B, cloud.C
SETTLED = '; ovs-appctl revalidator/wait'


class ChangeTest(case.Case):
    def test_rules_hold_at_either_end_once_they_are_applied(self):
        for path, guests in cloud.PATHS.items():
            for guest in guests:
                flow, agent = self.flow(path), self.hosts[guest.host].agent
                with self.subTest(path=path, guest=guest), flow:
                    flow.warm()
                    agent.apply({guest.short_id: guest.filter((22, 22))})
                    try:
                        self.assertEqual([], flow.burst()[0])
                    finally:
                        agent.apply({guest.short_id: guest.filter()})

    def test_a_flow_holds_within_a_period(self):
        self.addCleanup(self.restore_flows)
        for path in cloud.PATHS:
            flow = self.flow(path)
            drop = f'priority=99,udp,tp_src={flow.ports[0]},actions=drop'
            self.change(flow, f'ovs-ofctl add-flow br-int {drop}{SETTLED}')
            self.assertEqual([], flow.burst()[0], path)

    def test_a_routers_route_holds_within_a_period(self):
        route = f'blackhole {C.address(4, True)}'
        flow = self.flow('routed')
        self.addCleanup(
            cloud.run, cloud.ROUTER, 'ip route flush type blackhole'
        )
        self.change(flow, f'ip route add {route}', cloud.ROUTER)
        self.assertEqual([], flow.burst()[0])

    def test_it_ends_while_the_agent_stalls(self):
        flow = self.flow('vxlan').warm()
        maps = self.host.maps()
        before_s, start = reading.lapsed_s(maps), time.monotonic()
        self.host.agent.pause()
        try:
            flow.keep_up()
            self.assertSlow(flow)
            time.sleep(1)
        finally:
            self.host.agent.resume()
        flow.warm().keep_up(1)
        lapsed_s = reading.lapsed_s(maps) - before_s
        self.assertGreater(lapsed_s, 1)
        self.assertLess(lapsed_s, time.monotonic() - start - 0.5)

    @case.full_only
    def test_a_connection_outlives_the_agent_and_bypasses_under_the_next(self):
        flow = self.flow('vxlan', protocol=frames.TCP).warm()
        self.host.kill_agent()
        flow.keep_up()
        self.assertSlow(flow)
        self.assertEqual(traffic.BURST, len(flow.burst()[0]))
        self.host.await_standing(A, 'not watching')
        self.host.start_agent(prepare=self.prepare)
        flow.warm()

    @case.full_only
    def test_the_next_agent_takes_filters_over_and_disturbs_no_card(self):
        def without_tcx():
            libbpf.tcx_ids = lambda index: None

        # The firewall would forget an idle flow of UDP between restarts.
        flow = self.flow('vlan', protocol=frames.TCP)
        self.host.start_agent(None)
        self.restart_agents(prepare=without_tcx)
        flow.warm()
        with cloud.inside(self.host.name):
            news = self.enterContext(pyroute2.IPRSocket())
            news.bind(rtnl.RTMGRP_TC)
            card = links.index_of(cloud.CARD)
            self.assertIn(card, tc.with_clsact())
        self.restart_agents(prepare=without_tcx)
        flow.warm()
        said = set()
        while select.select([news], [], [], 0)[0]:
            said |= {each['header']['type'] for each in news.get()}
        self.assertIn(rtnl.RTM_NEWTFILTER, said)
        self.assertNotIn(rtnl.RTM_DELQDISC, said)
        self.restart_agents()
        flow.warm()
        with cloud.inside(self.host.name):
            has_tcx = libbpf.tcx_ids(card) is not None
            self.assertNotEqual(has_tcx, card in tc.with_clsact())

    def test_a_flooded_frame_reaches_all_that_it_would(self):
        self.addCleanup(self.restore_flows)
        flow = self.flow()
        flood = f'priority=99,udp,tp_src={flow.ports[0]},actions=FLOOD'
        self.change(flow, f'ovs-ofctl add-flow br-int {flood}{SETTLED}')
        before = self.host.slow_packets(C)[1]
        self.assertEqual(traffic.BURST, len(flow.burst()[0]))
        copies = self.host.slow_packets(C)[1] - before
        self.assertGreaterEqual(copies, traffic.BURST)

    @case.full_only
    def test_no_packet_overtakes_a_probe_that_is_held_up(self):
        self.restart_agents(prepare=lambda: tc.PLAIN_QDISCS.add('netem'))
        self.addCleanup(cloud.run, cloud.ROUTER, 'tc qdisc del dev qr-2 root')
        cloud.run(cloud.ROUTER, 'tc qdisc add dev qr-2 root netem delay 10ms')
        flow, found = self.flow('routed').warm(), []
        sent = [number.to_bytes(18, 'big') for number in range(1000)]
        before = flow.slow_counts()[0]
        for number, data in enumerate(sent):
            flow.put([flow.frame(data)])
            time.sleep(0.001 if number % 20 else 0.02)
            found += flow.arrivals()
        found += flow.arrivals(quiet_s=0.5)
        self.assertEqual(sent, [frame[-18:] for frame in found])
        self.assertLess(flow.slow_counts()[0] - before, len(sent) * 0.9)

    def test_a_stateless_port_is_left_out(self):
        flow = self.flow().warm()
        self.addCleanup(self.host.agent.apply, {B.short_id: B.filter()})
        stateless = B.filter(mode=layout.Mode.STATELESS)
        self.host.agent.apply({B.short_id: stateless})
        self.assertSlow(flow)
        self.host.await_standing(B, 'no stateful security groups')

    @case.full_only
    def test_less_of_it_leaves_nothing_on_the_cards(self):
        local = self.flow(protocol=frames.TCP).warm()
        far = self.flow('vxlan', protocol=frames.TCP).warm()
        for reach in ('host', None):
            self.restart_agents(reach)
            if reach:
                self.host.await_standing(A, 'yes, on this host')
                local.warm()
            else:
                self.assertEqual('', self.host.standing(A))
                self.assertSlow(local)
            self.assertSlow(far)
            with cloud.inside(self.host.name):
                # Each guest's qvb and qbr.
                self.assertEqual(
                    2 * len(self.host.guests), len(tc.with_clsact())
                )
                for index, name in socket.if_nameindex():
                    self.assertFalse(libbpf.tcx_ids(index), name)
