# SPDX-License-Identifier: Apache-2.0
"""The commands and the metrics never call a sick BPF host healthy."""

import platform
import re
import socket

from os_vif_internalport import conf
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import programs
from os_vif_internalport.operate import watcher
from tests.bpf import agent
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host
from tests.bpf import talks
from tests.compute_host import ip
from tests.compute_host import run
from tests.operate import guests

CHECKS = ('firewall_index', 'security_groups', 'ports')
WEB = cloud_.rule('ingress', 'tcp', (80, 80))


class TestCase(guests.TestCase):
    def setUp(self):
        super().setUp()
        self.guest = self.add_guest([])
        self.port = port = self.guest.port
        self.cloud = cloud_.Cloud()
        self.cloud.rules['web'] = [WEB]
        addresses = [*self.guest.addresses.values()]
        self.cloud.ports[port.id] = cloud_.Port(port.mac, addresses, ['web'])
        self.start(host.BPF, bpf_connections_per_port=64)

    def start(self, driver, **options):
        self.agent = agent.Agent(driver, **options)
        self.addCleanup(self.agent.kill)
        self.agent.wait()
        self.follow()

    def follow(self):
        self.agent.tell(self.cloud)
        self.agent.wait()

    def end_agent(self):
        self.agent.kill()
        run('nft', 'flush set bridge internalport_bpf lease')

    def talk(self, number, service=80):
        guest = self.cloud.ports[self.port.id].end()
        other = frames.End(cloud_.OUTSIDE_MAC, guests.REMOTE[4])
        return talks.Talk(self.port.id, guest, other, False, (number, service))

    def passes(self, step):
        return self.guest.wire.passes(step.is_from_guest, *step.frames)


class BpfTest(TestCase):
    def assertReported(self, said, *metrics, failing='ports'):
        """By ``status``, by that check, and by these metrics alone."""
        done = self.internalport('status -f value', int(bool(said)))
        self.assertRegex(done.stdout + done.stderr, said or self.port.id)
        # The check for the agent's OpenFlow connection fails in any case.
        rows = self.listing('check --firewall', 'check', 1)
        failed = [name for name in CHECKS if rows[name]['result'] != 'ok']
        self.assertEqual(failing.split(), failed)
        found = re.findall(
            r'(?:health|reason)="([\w-]+)".* [1-9]',
            self.internalport('metrics').stdout,
        )
        self.assertEqual(sorted(metrics), sorted(found))

    def test_a_port_that_is_closed_or_has_refused_rules(self):
        self.assertReported('', 'healthy', failing='')
        self.cloud.rules['web'].append(cloud_.rule('ingress', 'pigeon'))
        self.follow()
        self.assertReported('refused: some of its rules', 'refused')
        self.cloud.rules['web'] = [WEB] * 10_001
        self.follow()
        self.assertReported('closed: it has over 10000 rules', 'closed')
        said = self.internalport('repair', 1).stdout
        self.assertIn('still closed', said)
        self.assertNotIn('repair', said)

    def test_the_watcher_counts_again_when_a_port_is_closed(self):
        self.patch(watcher, '_HEARTBEAT_S', 0.5)
        path = self.folder / 'internalport.prom'
        self.conf.config(group='os_vif_internalport', metrics_file=str(path))
        watching = watcher.Watcher(conf.read())
        watching.start()
        self.addCleanup(watching.stop)
        for health, count in (('healthy', 1), ('closed', 10_001)) * 2:
            self.cloud.rules['web'] = [WEB] * count
            self.follow()
            line = f'ports{{health="{health}",link="veth"}} 1.0'
            self.eventually(lambda x: self.assertIn(x, path.read_text()), line)

    def test_a_full_table(self):
        opened = [
            all(map(self.passes, self.talk(number).handshake()))
            for number in range(1, 100)
        ]
        self.assertEqual({True, False}, set(opened))
        self.eventually(self.internalport, 'status', 1)
        self.assertReported('table-full: new connections', 'table-full')

    def test_a_filter_ahead_of_ours(self):
        qvb = self.port.qvb
        accept = ('bpf', 'bytecode', '1,6 0 0 4294967295', 'classid', '1:1')
        run(*f'tc filter add dev {qvb} ingress prio 1'.split(), *accept)
        self.assertTrue(self.passes(self.talk(1, 22).tcp(frames.SYN)))
        self.assertReported(
            'unfiltered: a bpf filter of priority 1 on ingress',
            'unfiltered',
            failing='security_groups ports',
        )
        self.assertNotIn('repair', self.internalport('repair', 1).stdout)
        run(*f'tc filter del dev {qvb} ingress prio 1'.split())
        self.eventually(self.internalport, 'status')

        # An older Linux has no such hook.
        if [*map(int, re.findall(r'\d+', platform.release()))] >= [6, 6]:
            program = programs.Programs().by_name['tap_ingress']
            program.attach_tcx(socket.if_nametoindex(qvb), libbpf.TCX_SIDES[0])
            done = self.eventually(self.internalport, 'status -f value', 1)
            self.assertIn('unfiltered: a tcx program', done.stdout)

    def test_a_dead_agent_and_what_is_deleted_meanwhile(self):
        self.end_agent()
        self.assertReported(
            'no-heartbeat', 'healthy', 'no-heartbeat', failing='firewall_index'
        )
        run('nft', 'flush', 'ruleset')
        self.assertIn('no-heartbeat', self.internalport('status', 1).stderr)
        self.start(host.BPF)
        self.end_agent()
        run('tc', 'qdisc', 'del', 'dev', self.port.qvb, 'clsact')
        self.assertReported(
            'unfiltered: .* has no BPF program',
            *('unfiltered', 'no-heartbeat'),
            failing=' '.join(CHECKS),
        )

    def test_another_driver_that_has_come_unannounced(self):
        self.end_agent()
        self.start(host.STOCK)
        self.assertReported(
            'superseded: .*internalport leave',
            *('healthy', 'superseded'),
            failing='firewall_index',
        )
        ip(f'link del {self.port.qvb}')
        self.port.plug('ovs')
        said = self.internalport('status -f value', 1)
        self.assertRegex(
            said.stdout, 'blocked: .* made anew.*internalport leave'
        )
        self.assertIn('superseded', said.stderr)
        self.internalport('leave')
        self.assertReported('', 'healthy', failing='')
