# SPDX-License-Identifier: Apache-2.0
"""Rally's tasks run, and a comparison of two runs finds what changed."""

import json
import pathlib
import shutil

from os_vif_internalport.bench.results import store
from tests.cloud import cloud
from tests.cloud import configured

RUN = pathlib.Path(__file__).parents[2] / 'rally-jobs/run'
RESULTS = pathlib.Path('/run/cloud/rally')
SMALL = {
    **{'times': 16, 'concurrency': 4, 'reruns': 1},
    # An emulated guest that boots beside another makes every figure erratic.
    **{'servers': 3, 'server_concurrency': 1, 'attaches': 4},
    **{'image': 'guest', 'flavor': 'small', 'guest_boot_seconds': 10},
}


class ApiWorkers(configured.NeutronOption):
    def __init__(self, count):
        super().__init__('DEFAULT', 'api_workers', count)


class RallyTestCase(cloud.TestCase):
    def fresh(self, *names):
        for name in names:
            shutil.rmtree(RESULTS / name, ignore_errors=True)

    def rally(self, name, **parameters):
        arguments = str(RESULTS / name), json.dumps(SMALL | parameters)
        cloud.run(str(RUN), *arguments, timeout_s=1800)
        return store.read(RESULTS / name)

    def compare(self, old, new, status):
        output = RESULTS / f'{old}-{new}'
        done = cloud.run(
            *('env', f'--chdir={RESULTS}', 'internalport-bench', 'compare'),
            *(old, new, f'--output={output}'),
            check=False,
        )
        self.assertEqual(status, done.returncode, done.stdout + done.stderr)
        return store.read(output).comparison


class TasksTest(RallyTestCase):
    def test_a_run_is_imported_with_its_settings_and_no_password(self):
        self.fresh('brief')
        only = ['subnets', 'attach-and-detach']
        result = self.rally('brief', only=only, times=4, servers=1, attaches=2)

        figures = {
            (s.cell.path, s.cell.measure.name): s.samples[0].value
            for s in result.series
        }
        for action in ('neutron.create_subnet', 'nova.detach_interface'):
            self.assertEqual(0, figures[action, 'failures'])
            self.assertGreater(figures[action, 'p99'], 0)
        [report] = (RESULTS / 'brief').glob('rally.*.json')
        subtask = json.loads(report.read_text())['tasks'][0]['subtasks'][1]
        actions = subtask['workloads'][0]['data'][0]['atomic_actions']
        self.assertEqual(
            ['nova.attach_interface', 'nova.detach_interface'] * 2,
            [action['name'] for action in actions[1:-1]],
        )
        self.assertEqual([True] * 4, [check.passed for check in result.checks])
        settings = {each.name: each.value for each in result.settings}
        self.assertEqual('1', settings['neutron.DEFAULT.api_workers'])
        self.assertIn('version.nova', settings)
        for path in (RESULTS / 'brief').iterdir():
            self.assertNotIn(b'secret', path.read_bytes(), path)

    def test_the_defaults_are_valid_but_for_a_flavor_that_is_not_here(self):
        self.fresh('defaults')
        done = cloud.run(str(RUN), str(RESULTS / 'defaults'), check=False)
        self.assertEqual(2, done.returncode)
        self.assertRegex(done.stdout + done.stderr, 'm1.tiny.* not found')
        self.assertFalse((RESULTS / 'defaults/result.json').exists())


# These take an idle machine.
@cloud.full_only
@cloud.index_only
class SideBySideTest(RallyTestCase):
    def test_ours_has_no_regression_from_stock(self):
        self.fresh('stock', 'ours')
        self.addCleanup(cloud.run, 'cloud-build', 'ours')
        # In turns, so that a drift of the machine meets both alike.
        for build in ('stock', 'ours', 'ours', 'stock') * 3:
            cloud.run('cloud-build', build)
            self.rally(build)
        found = self.compare('stock', 'ours', 0)
        self.assertEqual(
            [
                'neutron.securitygroup.firewall_driver',
                'nova.DEFAULT.compute_driver',
            ],
            [difference.name for difference in found.differences],
        )

    def test_a_starved_api_is_flagged_with_its_cause(self):
        self.fresh('fed', 'fed-again', 'starved')
        size = {
            'only': ['security-groups'],
            'times': 40,
            'concurrency': 8,
            'reruns': 6,
        }
        self.rally('starved', **size)
        self.useFixture(ApiWorkers(2))
        for name in ('fed', 'fed-again'):
            self.rally(name, **size)

        found = self.compare('fed', 'starved', 1)
        self.assertEqual(
            [('neutron.DEFAULT.api_workers', '2', '1')],
            [(d.name, d.old, d.new) for d in found.differences],
        )
        self.assertEqual((), self.compare('fed', 'fed-again', 0).differences)
