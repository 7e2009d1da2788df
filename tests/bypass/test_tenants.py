# SPDX-License-Identifier: Apache-2.0
"""What shows of the routes, and whose they are."""

import pathlib

from os_vif_internalport.bpf import metrics
from os_vif_internalport.bpf.bypass import layout
from os_vif_internalport.bpf.inspection import insight as bpf_insight
from os_vif_internalport.contract import insight
from tests.bpf import frames
from tests.bypass import case
from tests.bypass import cloud

A, B = cloud.A, cloud.B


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
