# SPDX-License-Identifier: Apache-2.0
import json
import os
import pathlib
import re
import signal
import socket
import subprocess
import sys
import uuid
from xml.etree import ElementTree

import fixtures
import testtools

from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.lab.network import topologies
from os_vif_internalport.bench.results import store
from os_vif_internalport.bench.scenario import reader
from tests.functional.bench.lab import lab

SCENARIO = """
title: Débit
deployment:
  template: %s
  accommodation: [pair, single_room, density: %d]
execution:
  progression: linear
  tests: [%s]
"""
SEND = """
import socket, sys
address, protocol = sys.argv[1], int(sys.argv[2])
if protocol == socket.IPPROTO_TCP:
    socket.socket().connect_ex((address, 9))
else:
    raw = socket.socket(type=socket.SOCK_RAW, proto=protocol)
    raw.sendto(bytes(20), (address, 0))
"""


class RunCommandTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.file = self.folder / 'scenario.yaml'

    def command(self, template, tests, *options, pairs=1):
        text = SCENARIO % (template, pairs, tests)
        self.file.write_text(text, encoding='utf-8-sig', newline='\r\n')
        return (
            *(sys.executable, '-m', 'os_vif_internalport.bench.cmd.main'),
            *('run', self.file, '--datapath=userspace'),
            f'--output={self.folder}',
            *options,
        )

    def test_pairs_run_through_floating_ips_and_an_sla_fails(self):
        tests = """
        {class: flent, method: tcp_bidirectional, sla: [
          "[type == 'concurrency'] >> (stats.tcp_download.min > 0)"]},
        {class: iperf3, udp: on, bandwidth: 256K, datagram_size: 32, sla: [
          "[type == 'concurrency'] >> (800 < stats.packets.avg < 1200)",
          "[agent == 'pair 2' and link == 'veth'] >> (stats.loss.avg < 0)"]}
        """
        done = lab.run(
            *self.command(
                'l3_north_south.hot', tests, '--time=1', '--rounds=2', pairs=2
            )
        )
        self.assertEqual(1, done.returncode, done.stderr)
        self.assertIn('FAILED: 1 of 9 SLA checks', done.stdout)
        self.assertIn('runs on iperf3 and ping', done.stdout)
        self.assertIn(
            'FAILED: 1 of 9', (self.folder / 'report.html').read_text()
        )
        [suite] = ElementTree.parse(self.folder / 'junit.xml').getroot()
        self.assertEqual(
            ('Débit', '1'), (suite.get('name'), suite.get('failures'))
        )
        self.assertEqual(
            {
                (m, n)
                for m in ('tcp-upload', 'tcp-download', 'ping', 'udp')
                for n in (1, 2)
            },
            {
                (r.cell.measure.name, r.cell.concurrency)
                for r in store.read(self.folder).ratios
            },
        )

    def test_requests_cross_a_router_over_ipv6(self):
        tests = """{class: netperf, method: [UDP_RR, TCP_CRR], sla: [
          "[type == 'agent'] >> (0 < stats.round_trip.p50 < 100)"]}"""
        command = self.command(
            'l3_east_west.hot', tests, '--time=1', '--rounds=1'
        )
        with self.file.open('a') as stream:
            print('matrix: {link: internal, ip_version: 6}', file=stream)
        done = lab.run(*command)
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)
        self.assertEqual(
            ['udp-rr', 'tcp-crr'],
            [
                s.cell.measure.name
                for s in store.read(self.folder).series
                if s.distribution
            ],
        )

    def test_the_qos_template_limits_both_links(self):
        sla = "[type == 'agent'] >> (3 < stats.bandwidth_received.avg < 16)"
        tests = f'{{class: iperf3, time: 3, sla: ["{sla}"]}}'
        done = lab.run(*self.command('l2_qos.hot', tests, '--rounds=1'))
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)
        self.assertIn('Passed: 2 SLA checks', done.stdout)

    def test_a_stopped_run_keeps_what_it_has_measured(self):
        marker = str(uuid.uuid4())
        with subprocess.Popen(
            self.command('l2.hot', '{class: netperf, time: 1}', '--rounds=50'),
            env=os.environ | {'MARKER': marker},
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            next(line for line in process.stderr if line.startswith('1/100'))
            process.send_signal(signal.SIGTERM)
            self.assertNotIn('Traceback', process.stderr.read())
        self.assertEqual(143, process.returncode)
        self.assertTrue(store.read(self.folder).partial)
        self.assertEqual([], lab.survivors(marker))

    def test_tunnels_and_linux_bridges_carry_tcp_on_the_kernel_datapath(self):
        command = self.command(
            'l2.hot', '{class: iperf3, time: 1}', '--rounds=1'
        )
        with self.file.open('a') as stream:
            print(
                'matrix: [{link: internal, segmentation: gre, offloads: off},',
                '{link: veth, underlay: linux, mtu: 9000}]',
                file=stream,
            )
        done = lab.run(*command, '--datapath=kernel', '--clock=wall')
        self.assertEqual(0, done.returncode, done.stderr)
        self.assertEqual(
            [False, True],
            [
                each.enabled
                for each in store.read(self.folder).host.offloads
                if each.device.endswith('/nic')
                and each.feature == 'tcp-segmentation-offload'
            ],
        )

    @lab.inside
    def test_bpf_and_the_native_firewall_filter_their_cases(self):
        self.file.write_text(
            SCENARIO
            % ('l3_east_west.hot', 1, '{class: iperf3}')
            + 'matrix: [{link: internal, firewall: bpf_hybrid, neighbours: 2},'
            '{link: [direct, veth], firewall: openvswitch, neighbours: 2}]'
        )
        bed = layout.abilities('userspace', 'namespace')
        plan = reader.read(str(self.file), bed, reader.Choices())
        for case in plan.cases:
            built = topologies.build(plan, case)
            [pair] = built.pairs['']
            with isolation.awake(built.pids):
                # Protocol 253 has no rule, and TCP has one.
                for protocol in (253, socket.IPPROTO_TCP):
                    send = (sys.executable, '-c', SEND, pair.address)
                    done = pair.client.run((*send, str(protocol)), 60)
                    self.assertEqual(0, done.status, done.output)
                cases.check(pair, case.name)
            nstat = ('nstat', '-aszj', 'IpInUnknownProtos', 'TcpInSegs')
            self.assertEqual(
                {'IpInUnknownProtos': 0, 'TcpInSegs': 1},
                json.loads(pair.server.run(nstat, 60).output)['kernel'],
                case.name,
            )

    @lab.inside
    def test_neighbours_have_devices_rules_and_traffic(self):
        self.file.write_text(
            SCENARIO
            % ('l3_east_west.hot', 1, '{class: iperf3}')
            + 'matrix: {link: internal, mtu: 9000, rules: 7, '
            'neighbours: {count: 3, network: own, busy: on, rules: 5}}'
        )
        bed = layout.abilities('userspace', 'namespace')
        plan = reader.read(str(self.file), bed, reader.Choices())
        built = topologies.build(plan, plan.cases[0])
        for namespace in built.namespaces:
            inside = ('ip', 'netns', 'exec', namespace)
            rules = lab.run(*inside, 'iptables-save').stdout
            self.assertEqual(7 + 3 * 5, rules.count('--dport 100'))
            links = lab.run(*inside, 'ip', '-d', '-o', 'link').stdout
            # Such a bridge is always at work, so only the tester has one.
            self.assertEqual(1, len(re.findall('qbr.* ageing_time 0 ', links)))
            self.assertEqual(4, len(re.findall(r': qvb.* mtu 9000 ', links)))
        self.assertEqual(2 + 2 * 3, len(built.pids))
