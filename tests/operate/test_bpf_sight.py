# SPDX-License-Identifier: Apache-2.0
"""``rules``, ``connections``, ``drops`` and ``explain``, on a BPF host."""

import json
import os
import pathlib
import signal
import subprocess

from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import maps
from os_vif_internalport.bpf import programs
from os_vif_internalport.bpf.policy import tries
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host
from tests.functional.bench.lab import lab
from tests.operate import commands
from tests.operate import guests
from tests.operate import test_bpf

PEER = guests.REMOTE[4]


class SightTest(test_bpf.TestCase):
    def rows(self, arguments):
        return json.loads(self.internalport(f'{arguments} -f json').stdout)

    def assertHas(self, row, **fields):
        self.assertEqual(fields, {name: row[name] for name in fields})

    def explain(self, arguments, status=0):
        start = f'explain --port {self.port.id} --address {PEER} --protocol'
        return self.internalport(f'{start} {arguments}', status).stdout

    def test_rules_connections_and_drops_while_the_agent_is_down(self):
        self.end_agent()
        talk = self.talk(4000)
        self.assertTrue(all(map(self.passes, talk.handshake())))
        self.assertFalse(self.passes(self.talk(4001, 22).tcp(frames.SYN)))
        ours = {'port': self.port.id, 'security_group': 'web'}

        rules = self.rows(f'rules --port {self.port.tap}')
        [rule] = [each for each in rules if each['security_group']]
        self.assertHas(rule, **ours, port_range='80:80', connections=1)
        self.assertRegex(
            self.internalport('drops').stdout,
            rf'{self.port.id} .*no_rule +\| +1 ',
        )
        self.assertRegex(
            self.internalport('connections').stdout,
            rf'\n{self.port.id} ingress +tcp +{PEER} +4000 .* 80 +ESTABLISHED',
        )
        self.assertEqual([], self.rows('connections --protocol udp'))
        [ended] = self.rows(f'connections --delete --address {PEER}')
        self.assertHas(ended, **ours, source_port=4000, state='ESTABLISHED')
        self.assertFalse(self.passes(talk.tcp(frames.ACK)))

    def test_bad_requests_are_refused_with_their_cause(self):
        for arguments, cause in (
            ('connections --delete', 'Narrow it'),
            ('connections --dst-port 70000', 'not between 0 and 65535'),
            (f'rules --port {self.port.id[:-1]}x', 'the firewall has no port'),
        ):
            self.assertIn(cause, self.internalport(arguments, 2).stderr)

    def test_drops_are_followed_until_it_is_interrupted(self):
        words = ['drops', '--follow', '-f', 'json', '--config-file=nova.conf']
        process = subprocess.Popen(
            [*lab.INTERRUPTIBLE, commands.PROGRAM, *words],
            cwd=self.folder,
            stdout=subprocess.PIPE,
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        rings = maps.Maps(next(hooks.programs())).by_name['rings2']
        host.wait_for(lambda: [*rings])
        self.assertFalse(self.passes(self.talk(4001, 22).tcp(frames.SYN)))
        lines = map(json.loads, process.stdout)
        self.assertHas(
            next(each for each in lines if each['source'] == PEER),
            port=self.port.id,
            direction='ingress',
            cause='no_rule',
            source_port=4001,
            destination_port=22,
        )
        os.kill(process.pid, signal.SIGINT)
        self.assertEqual(130, process.wait(60))

    def test_explain_names_the_rule_or_the_nearest_miss(self):
        self.cloud.rules['web'].append(
            cloud_.rule('ingress', 'tcp', (22, 22), remote_group_id='web')
        )
        self.follow()
        rule = '"ingress IPv4 tcp 80 from anyone" of group web'
        inward = 'tcp --direction ingress --dst-port'
        answer = 'tcp --direction egress --src-port 80 --dst-port 4000'
        for arguments, *expected in (
            (f'{inward} 80', 'port 80\n', f'It passes.\nDecided by: {rule}'),
            (f'{inward} 81', f'tcp 81 to {PEER}. The nearest is {rule}'),
            (
                f'{inward} 22',
                'tcp 22 is open only to members of group web, and '
                f'{PEER} is not one\nIt is dropped.',
            ),
            (answer, 'no egress rule for IPv4 allows tcp\nIt is dropped.'),
            (f'{answer} --established', f'It passes.\nDecided by: {rule}'),
            (
                f'{answer} --established --guest-address 192.0.2.99',
                f'may send only from {self.guest.addresses[4]}/32',
            ),
        ):
            said = self.explain(arguments)
            for each in expected:
                self.assertIn(each, said)
        for number in range(1, 65):
            self.assertTrue(
                all(map(self.passes, self.talk(number).handshake()))
            )
        self.assertIn('64 connections, which', self.explain(f'{inward} 80', 1))

    def test_check_fails_a_port_that_defies_its_rules(self):
        services = maps.Maps(next(hooks.programs())).by_name[tries.SERVICES]
        for key in [*services]:
            services.discard(key)
        found = self.listing('check --firewall', 'check', 1)['security_groups']
        self.assertEqual('failed', found['result'])
        self.assertIn(f'{self.port.id}: it drops tcp', found['detail'])


class BypassTest(test_bpf.TestCase):
    def said(self):
        [row] = json.loads(self.internalport('status -f json').stdout)
        return row['bypass']

    def test_status_says_why_a_port_does_not_bypass(self):
        self.assertIsNone(self.said())
        self.assertNotIn('bypass', self.internalport('status').stdout)
        self.agent.kill()
        self.start(host.BPF, ovsdb=self.switch.connection, bpf_bypass='all')
        host.wait_for(self.said)
        reason = 'no: br-int has the userspace datapath'
        host.wait_for(lambda: self.said() == reason)
        self.assertIn(reason, self.internalport('status').stdout)
        self.assertTrue(all(map(self.passes, self.talk(4000).handshake())))
        self.assertFalse(self.passes(self.talk(4001, 22).tcp(frames.SYN)))

    def test_a_kernel_that_refuses_the_bypass_still_filters(self):
        def without_object():
            programs.BYPASS_OBJECT = pathlib.Path('/dev/null')

        self.agent.kill()
        self.start(host.BPF, prepare=without_object, bpf_bypass='host')
        host.wait_for(self.said)
        self.assertIn('no: this kernel does not load it', self.said())
        self.assertTrue(all(map(self.passes, self.talk(4000).handshake())))
        self.assertFalse(self.passes(self.talk(4001, 22).tcp(frames.SYN)))
