# SPDX-License-Identifier: Apache-2.0

import os
import pathlib
import signal
import subprocess
import uuid

import fixtures
import testtools

from tests.functional.bench.lab import lab

MAKE_A_MESS = """
ip link add name mess type bridge
ip netns add mess
iptables -A FORWARD -j DROP
sysctl -qw net.bridge.bridge-nf-call-iptables=0
setsid sleep 600 &
echo ready
sleep 600
"""


class LauncherTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.share = self.useFixture(fixtures.TempDir('/tmp')).path

    def assert_runs_a_command(self, *options, datapath):
        hidden = self.useFixture(fixtures.TempDir('/tmp')).path
        done = lab.run(
            *(*lab.LAB, *options, '--share', self.share, '--', 'sh', '-c'),
            'echo "$PWD $WORDS $INTERNALPORT_LAB_DATAPATH"; ls /sys/class/net;'
            f'echo complaint >&2; touch {self.share}/made;'
            f'test -e {hidden} || exit 7',
            env=os.environ | {'WORDS': "it's  $odd"},
        )
        self.assertEqual(7, done.returncode, done.stderr)
        first, *devices = done.stdout.splitlines()
        self.assertEqual(f"{pathlib.Path.cwd()} it's  $odd {datapath}", first)
        self.assertIn('lo', devices)
        self.assertNotIn('eth0', devices)
        self.assertIn('complaint\n', done.stderr)
        self.assertTrue(pathlib.Path(self.share, 'made').exists())

    def assert_leaves_nothing(self, number, *options):
        before = lab.host_state()
        marker = str(uuid.uuid4())
        command = (*lab.LAB, *options, '--', 'sh', '-ec', MAKE_A_MESS)
        with subprocess.Popen(
            [*lab.INTERRUPTIBLE, *command],
            env=os.environ | {'MARKER': marker},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            self.assertEqual('ready\n', process.stdout.readline())
            self.assertIn('unshare', lab.processes(marker))
            process.send_signal(number)
            self.assertNotIn('Traceback', process.stderr.read())
        self.assertIn(process.returncode, (-number, 128 + number))
        self.assertEqual([], lab.survivors(marker))
        self.assertEqual(before, lab.host_state())

    def test_a_command_keeps_its_surroundings_and_its_status(self):
        self.assert_runs_a_command('--datapath=userspace', datapath='netdev')

    def test_a_command_keeps_them_in_the_vm_too(self):
        self.assert_runs_a_command('--clock=instruction', datapath='system')

    def test_ctrl_c_leaves_nothing(self):
        self.assert_leaves_nothing(signal.SIGINT, '--datapath=userspace')

    def test_sigterm_leaves_nothing(self):
        self.assert_leaves_nothing(signal.SIGTERM, '--datapath=userspace')

    def test_sigkill_leaves_nothing(self):
        self.assert_leaves_nothing(signal.SIGKILL, '--datapath=userspace')

    def test_sigkill_leaves_no_vm(self):
        self.assert_leaves_nothing(signal.SIGKILL, '--clock=instruction')

    def test_a_lab_that_cannot_start_says_why(self):
        instruction = (*lab.LAB, '--clock=instruction', 'true')
        for cause, argv, environment in (
            ('no such command', (*lab.NATIVE, 'no-such-program'), {}),
            ('not a directory', (*lab.NATIVE, '--share=/no', 'true'), {}),
            ('has its own', (*lab.NATIVE, '--share=/tmp', 'true'), {}),
            ('unshare, not found', (*lab.NATIVE, 'true'), {'PATH': '/no'}),
            ('kernel datapath', (*instruction, '--datapath=userspace'), {}),
            (
                'no.deb',
                instruction,
                {
                    'INTERNALPORT_LAB_KERNEL': f'{self.share}/no.deb',
                    'XDG_CACHE_HOME': self.share,
                },
            ),
        ):
            done = lab.run(*argv, env=os.environ | environment)
            self.assertEqual(2, done.returncode, done.stderr)
            self.assertIn(cause, done.stderr)
            self.assertNotIn('Traceback', done.stderr)
