# SPDX-License-Identifier: Apache-2.0
"""A scenario file runs through Tempest. The lab's flows are the agent's."""

import re

from os_vif_internalport.bench.lab.network import agent_flows
from os_vif_internalport.bench.results import store
from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import test_tempest

SCENARIO = """
title: Across a router
deployment:
  template: %s
  accommodation: [pair, single_room, compute_nodes: 2]
execution:
  tests:
    - title: Both ways
      class: flent
      method: tcp_bidirectional
      sla:
        - "[type == 'agent'] >> (stats.tcp_upload.avg > 0.1)"
        - "[link == 'internal' and agent != ''] >> (stats.ping_icmp.avg < 0)"
"""
TEMPLATES = ['l3_east_west.hot', *['l3_north_south.hot'] * cloud.FULL]
LIMITED = """
title: With a limit
deployment:
  template: l2_qos.hot
  accommodation: [pair, single_room, compute_nodes: 2]
execution:
  tests:
    - title: TCP
      class: iperf3
      sla:
        - "[link == 'veth' and agent != ''] >> (stats.bandwidth.avg > 0.1)"
"""


def resources():
    api = cloud.api()
    network = api.network
    kinds = (network.networks, network.ports, network.routers, network.ips)
    found = [
        each for kind in (*kinds, network.qos_policies) for each in kind()
    ]
    found += api.compute.servers(all_projects=True)
    return {each.id for each in found}, [h.leftovers() for h in cloud.HOSTS]


class ScenarioFileTest(test_tempest.TempestTestCase):
    def play(self, scenario, status, **options):
        path = self.script('').with_name('my file.yaml')
        path.write_text(scenario)
        options.update(scenario_files=path, scenario_time=2, scenario_rounds=1)
        return self.tempest('test_my_file', status, **options)

    @cloud.full_only
    def test_one_with_a_limit_runs_over_veths_alone(self):
        for host in cloud.HOSTS:
            self.useFixture(configured.Qos(host))
        self.assertIn('Passed: 1', self.play(LIMITED, 0, qos='true'))

    def test_it_is_measured_judged_reported_and_cleaned_up(self):
        before = resources()
        for template in TEMPLATES:
            said = self.play(SCENARIO % template, 1)
            self.assertIn(
                'SLA failed in Both ways: internal: stats.ping', said
            )
            folder = test_tempest.RESULTS / 'my_file'
            result = store.read(folder)
            self.assertEqual(
                [True, True, False], [check.passed for check in result.checks]
            )
            self.assertIn('version.nova', [s.name for s in result.settings])
            self.assertIn(
                'FAILED: 1 of 3', (folder / 'report.html').read_text()
            )
        cloud.wait_until(lambda: before == resources(), 'nothing is left')


class AgentFlowsTest(cloud.TestCase):
    def test_the_lab_gives_a_port_the_flows_that_the_agent_does(self):
        host = cloud.COMPUTE1
        port = self.useFixture(cloud.Guest(host)).port
        self.assert_plugged(host, port, 'internal')
        number = host.output(
            'ovs-vsctl',
            'get',
            'Interface',
            cloud.device('qvb', port),
            'ofport',
        )
        ofctl = ('ovs-ofctl', '-OOpenFlow13', '--no-names', '--no-stats')
        dumped = host.output(*ofctl, 'dump-flows', 'br-int').splitlines()
        theirs = [
            re.sub(r'cookie=\w+,', '', flow)
            for flow in dumped
            if re.search(rf'in_port={number}\b', flow)
            or not re.search('in_port', flow)
        ]
        ours = [
            flow
            for each in port.fixed_ips
            for flow in agent_flows.for_port(
                number, port.mac_address, each['ip_address']
            )
        ]
        self.assertEqual(
            *(
                {frozenset(re.split('[ ,]+', flow.strip())) for flow in flows}
                for flows in (theirs, [*agent_flows.INTEGRATION, *ours])
            )
        )
