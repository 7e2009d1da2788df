# SPDX-License-Identifier: Apache-2.0
"""``run --os-cloud`` and ``cleanup``, against APIs that fail."""

import logging
import os
import pathlib
import signal

import fixtures
import testtools

from os_vif_internalport.bench.cloud import apis
from os_vif_internalport.bench.cloud import leftovers
from os_vif_internalport.bench.cmd import main
from os_vif_internalport.bench.results import store
from tests.unit.bench.cloud import stand_in
from tests.unit.bench.cloud.stand_in import DROP
from tests.unit.bench.cloud.stand_in import HANG

SCENARIO = """
deployment: {template: l3_east_west.hot, accommodation: [pair, single_room]}
execution: {tests: [{class: shell, program: 'true'}]}
"""
# There are no guests, so their commands run here.
SSH = """#!/bin/sh
[ "$1" = -Oexit ] && exit
for command; do :; done
exec sh -c "$command"
"""
POLL = 'GET /compute/v2.1/servers/'
LISTING = 'GET /network/v2.0/floatingips'
REMOVAL = 'DELETE /network/v2.0/ports'
# An older SDK sends a request twice by itself.
OUTAGE = [DROP] * 2


class TestTenant(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.home = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.cloud = self.useFixture(stand_in.Cloud())
        self.before = self.cloud.count()
        self.clouds = self.home / 'clouds.yaml'
        self.clouds.write_text(self.cloud.clouds_yaml())
        (self.home / 's.yaml').write_text(SCENARIO)
        (self.home / 'ssh').write_text(SSH)
        (self.home / 'ssh').chmod(0o700)
        for name, value in {
            **{name: None for name in os.environ if name.startswith('OS_')},
            'OS_CLIENT_CONFIG_FILE': str(self.clouds),
            'HOME': str(self.home),
            'PATH': f'{self.home}:{os.environ["PATH"]}',
            'no_proxy': '127.0.0.1',
        }.items():
            self.useFixture(fixtures.EnvironmentVariable(name, value))
        self.useFixture(fixtures.MonkeyPatch('time.sleep', lambda _: None))
        # The command sets these up for a process of its own.
        self.addCleanup(logging.root.setLevel, logging.root.level)
        for number in signal.SIGTERM, signal.SIGHUP:
            self.addCleanup(signal.signal, number, signal.getsignal(number))

    def bench(self, *arguments, status=0):
        with (
            (self.home / 'said').open('w+') as stream,
            fixtures.MonkeyPatch('sys.stdout', stream),
            fixtures.MonkeyPatch('sys.stderr', stream),
            fixtures.MonkeyPatch('logging.root.handlers', []),
        ):
            found = main.main([*arguments, '--os-cloud=mine'])
            stream.seek(0)
            said = stream.read()
        self.assertEqual(status, found, said)
        return said

    def measure(self, status=0):
        return self.bench(
            *('run', str(self.home / 's.yaml'), '--allow-shell', '--rounds=1'),
            *('--image=guest', '--flavor=small', f'--output={self.home}'),
            status=status,
        )

    def assert_as_before(self):
        self.assertEqual(self.before, self.cloud.count())
        self.assertEqual([], list(self.home.glob('.cache/*/key')))
        self.assertFalse(any(self.cloud.faults.values()), 'a fault is unused')

    def test_a_run_boots_measures_reports_and_leaves_nothing(self):
        self.measure()
        settings = {s.name: s.value for s in store.read(self.home).settings}
        self.assertEqual('2', settings['hosts'])
        self.assertIn('duration', (self.home / 'report.html').read_text())
        self.assert_as_before()

    def test_a_failed_poll_does_not_end_the_run(self):
        self.cloud.faults[POLL] = [*OUTAGE, 503, 429]
        self.assertIn('Trying again', self.measure())
        self.assert_as_before()

    def test_a_refused_poll_does(self):
        self.cloud.faults[POLL] = [403]
        self.assertNotIn('Trying again', self.measure(status=2))
        self.assert_as_before()

    def test_the_removal_outlasts_lost_connections(self):
        self.cloud.faults = {LISTING: [*OUTAGE], REMOVAL: [*OUTAGE, 409]}
        self.measure()
        self.assert_as_before()

    def test_after_a_long_outage_cleanup_is_named_and_does_the_rest(self):
        self.cloud.faults[REMOVAL] = [DROP] * 1000
        self.assertIn('"internalport-bench cleanup"', self.measure(status=2))
        self.assertFalse(store.read(self.home).partial)
        self.assertEqual(2, self.cloud.count()['ports'])
        self.assertNotIn('keypairs', self.cloud.count())

        self.cloud.faults = {
            'POST /identity': [DROP, 503],
            'GET /compute ': [DROP],
            LISTING: [*OUTAGE],
        }
        self.assertRegex(self.bench('cleanup'), 'port .* removed')
        self.assert_as_before()

    def test_a_wrong_password_is_not_tried_again(self):
        self.cloud.faults['POST /identity'] = [401] * 9
        self.assertNotIn('Trying again', self.bench('cleanup', status=2))

    def test_a_server_that_nova_keeps_in_reserve_is_not_waited_for(self):
        self.cloud.deletes_softly = True
        self.patch(leftovers, '_DELETION_S', 1)
        self.assertNotIn('Trying again', self.measure())
        self.assert_as_before()

    def test_a_request_that_gets_no_answer_times_out(self):
        self.useFixture(fixtures.Timeout(120, gentle=True))
        self.patch(apis, 'TIMEOUT_S', 1)
        self.cloud.faults[LISTING] = [HANG] * 2
        self.assertIn('timed out', self.bench('cleanup'))

    def test_a_time_out_in_clouds_yaml_stands(self):
        self.clouds.write_text(self.cloud.clouds_yaml(api_timeout=600))
        self.assertEqual(600, apis.connect('mine').session.timeout)
