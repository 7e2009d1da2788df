# SPDX-License-Identifier: Apache-2.0
"""What shows of the routes, and whose they are."""

import pathlib

from os_vif_internalport.bpf import layout as firewall
from os_vif_internalport.bpf import metrics
from os_vif_internalport.bpf.bypass import layout
from os_vif_internalport.bpf.inspection import insight as bpf_insight
from os_vif_internalport.contract import insight
from os_vif_internalport.kernel import openflow
from tests.bpf import frames
from tests.bypass import case
from tests.bypass import cloud
from tests.bypass import traffic

A, B, D = cloud.A, cloud.B, cloud.D


class TenantTest(case.Case):
    def routes(self):
        return {*self.host.maps().by_name['routes']}

    def test_connections_and_metrics_show_those_that_bypass(self):
        idle = self.flow(version=6, protocol=frames.TCP)
        busy = self.flow(version=6, protocol=frames.TCP).warm()
        busy.keep_up(0.3)
        maps = self.host.maps()
        listed = bpf_insight.Bpf(maps).connections(
            [A.port_id, B.port_id], insight.Selection(protocol=frames.TCP)
        )
        marks = {(each.port, each.source_port): each.bypass for each in listed}
        for guest in (A, B):
            self.assertTrue(marks[guest.port_id, busy.ports[0]])
            self.assertFalse(marks[guest.port_id, idle.ports[0]])

        path = pathlib.Path('/tmp/bypass.prom')
        busy.keep_up(0.3)
        reports = [*map(maps.report, maps.ids().values())]
        metrics.publish(lambda: reports, maps, str(path))
        while not path.exists():
            busy.keep_up()
        for name in ('allowed', 'connections', 'packets_total'):
            self.assertRegex(
                path.read_text(),
                rf'_bpf_bypass_{name}{{port="{A.port_id}".* [1-9]',
            )
        self.assertIn('\ninternalport_bpf_bypass_lapsed_s', path.read_text())

    def test_a_tenant_with_many_connections_takes_no_others_routes(self):
        quiet, loud = self.flow('vlan').warm(), self.flow()
        before = self.routes()
        there, back = loud.frame(), loud.frame(side=1)
        for port in range(20000, 20000 + (3000 if case.IS_FULL else 300)):
            number = port.to_bytes(2, 'big')
            loud.put([there[:34] + number + there[36:]])
            loud.put([back[:36] + number + back[38:]], side=1)
            loud.put([there[:34] + number + there[36:]] * 31)
        self.assertGreater(len(taken := self.routes() - before), 100)
        slots = self.host.maps().ports()
        self.assertLessEqual(
            {
                int.from_bytes(k, 'little') >> layout.ROUTE_BITS + 1
                for k in taken
            },
            {slots[A.short_id], slots[B.short_id]},
        )
        quiet.warm()
        self.flow('vlan').warm()

    def test_a_stranger_gets_no_route_at_a_port_that_drops_its_packets(self):
        flow, agent = self.flow('vxlan'), self.host.agent
        self.addCleanup(agent.apply, {A.short_id: A.filter()})
        agent.apply({A.short_id: A.filter((22, 22))})
        before, frame = self.routes(), flow.frame(side=1)
        some = (
            frame[:34] + port.to_bytes(2, 'big') + frame[36:]
            for port in range(30000, 30500)
        )
        flow.put(some, side=1)
        self.assertEqual(before, self.routes())

    def test_a_flow_to_a_tunnels_port_gets_no_route_to_a_card(self):
        """The host's own tunnel could pass for its probe."""
        flow = traffic.Flow(self.hosts, cloud.PATHS['vlan'], port=4789)
        self.enterContext(flow).open().keep_up(0.5)
        self.assertSlow(flow)

    def test_the_addresses_that_br_tun_learns_are_no_news(self):
        news = openflow.News('br-tun', self.switch.connection)
        self.addCleanup(news.close)
        self.addCleanup(self.switch.ofctl, 'del-flows', 'br-tun', 'table=99')
        flow = self.flow('vxlan')
        frame, far = flow.frame(side=1), self.hosts[1].agent
        self.addCleanup(far.apply, {D.short_id: D.filter()})
        far.apply({D.short_id: D.filter(mode=firewall.Mode.OPEN)})
        flow.send(
            [frame[:11] + bytes([n]) + frame[12:] for n in range(50, 90)], 1
        )
        self.switch.appctl('revalidator/wait')
        learned = self.switch.ofctl('dump-flows', 'br-tun', 'table=20')
        self.assertIn('fa:16:3e:00:00:59', learned)
        self.assertFalse(news.has_come())
        self.switch.ofctl('add-flow', 'br-tun', 'table=99,actions=drop')
        self.assertTrue(news.has_come())
