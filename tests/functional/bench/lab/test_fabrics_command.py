# SPDX-License-Identifier: Apache-2.0

import os
import pathlib
import signal
import subprocess
import sys
import uuid

import fixtures
import testtools

from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.results import store
from tests.functional.bench.lab import lab

FABRICS = (
    sys.executable,
    '-m',
    'os_vif_internalport.bench.cmd.main',
    'fabrics',
)


class FabricsCommandTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.output = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.command = (
            *(*FABRICS, '--datapath=userspace', '--paths=vm-to-vm'),
            *('--measures=tcp', f'--output={self.output}'),
        )

    def test_every_fabric_is_measured_tabled_and_saved(self):
        done = lab.run(*self.command, '--rounds=2', '--seed=5')
        self.assertEqual(0, done.returncode, done.stderr)
        result = store.read(self.output)
        self.assertEqual(
            dict.fromkeys(fabrics.FABRICS, 2),
            {s.cell.case: len(s.samples) for s in result.series},
        )
        self.assertEqual((False, 5), (result.partial, result.method.seed))
        self.assertEqual('userspace', result.host.datapath)
        self.assertIn("Internal port over today's veth", done.stdout)
        self.assertIn('18/18', done.stderr)

    def test_a_full_host_is_compared_with_stock_full_and_empty(self):
        options = ('--neighbours=20', '--measures=connections', '--rounds=2')
        done = lab.run(*self.command, *options)
        self.assertEqual(0, done.returncode, done.stderr)
        self.assertEqual(
            {'stock+20', 'stock+0', 'ovs-alone', 'ovs-conntrack'},
            {
                ratio.baseline.case
                for ratio in store.read(self.output).ratios
                if ratio.cell.case == 'both+20'
            },
        )
        self.assertIn('beside 20 other ports', done.stdout)

    def test_ctrl_c_keeps_the_samples_and_nothing_else(self):
        before = lab.host_state()
        marker = str(uuid.uuid4())
        options = ('--cases=internal', '--rounds=60')
        with subprocess.Popen(
            [*lab.INTERRUPTIBLE, *self.command, *options],
            env=os.environ | {'MARKER': marker},
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            next(line for line in process.stderr if line.startswith('1/60'))
            self.assertIn('ovs-vswitchd', lab.processes(marker))
            process.send_signal(signal.SIGINT)
            self.assertNotIn('Traceback', process.stderr.read())
        self.assertEqual(130, process.returncode)
        self.assertTrue(store.read(self.output).partial)
        self.assertEqual([], lab.survivors(marker))
        self.assertEqual(before, lab.host_state())

    def test_a_bad_option_is_named_before_the_lab_starts(self):
        for option, cause in (
            ('--cases=veth,vet', "'vet' is not one of"),
            ('--neighbours=5,2001', 'over the limit of 2000'),
            ('--paths=tunnel-to-vm', 'none of these paths'),
            ('--cases=bpf-bypass', 'needs the kernel datapath'),
            ('--paths=routed-to-vm', 'none of these paths'),
            ('--rounds=1', 'at least 2'),
            ('--seconds=0.5', 'whole number'),
            ('--output=/dev/null/x', 'cannot write to /dev/null/x'),
        ):
            done = lab.run(*self.command, option)
            self.assertEqual(2, done.returncode, done.stderr)
            self.assertIn(cause, done.stderr)
            self.assertNotIn('Starting', done.stderr)
