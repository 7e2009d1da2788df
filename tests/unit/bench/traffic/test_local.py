# SPDX-License-Identifier: Apache-2.0

import os
import pathlib

import fixtures
import testtools

from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import local

HERE = local.LocalEndpoint()


def fails(pattern):
    return testtools.ExpectedException(endpoint.EndpointError, f'.*{pattern}')


class TestLocalEndpoint(testtools.TestCase):
    def test_a_command_runs_behind_the_prefix(self):
        place = local.LocalEndpoint(('env', 'WORD=out'))
        done = place.run(['sh', '-c', 'echo e >&2; echo $WORD; exit 3'], 60)
        self.assertEqual(endpoint.Completed(3, 'out\ne\n'), done)

    def test_a_command_that_hangs_is_an_error(self):
        with fails('did not end'):
            HERE.run(['sleep', '60'], 0.05)

    def test_a_missing_program_is_named(self):
        with fails('cannot run no-such-program'):
            HERE.run(['no-such-program'], 60)

    def test_a_background_command_ends_with_its_context(self):
        path = pathlib.Path(self.useFixture(fixtures.TempDir()).path, 'pid')
        script = 'echo $$ >"$0"; echo up; exec sleep 60'
        with HERE.start(['sh', '-c', script, str(path)]) as process:
            process.wait_for('up', 60)
        pid = int(path.read_text())
        self.assertRaises(ProcessLookupError, os.kill, pid, 0)

    def test_one_that_ends_early_is_quoted(self):
        with HERE.start(['echo', 'busy']) as process, fails('ready: busy'):
            process.wait_for('up', 60)

    def test_one_that_is_never_ready_is_an_error(self):
        with HERE.start(['sleep', '60']) as process, fails('not ready'):
            process.wait_for('up', 0.05)
