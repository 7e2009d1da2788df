# SPDX-License-Identifier: Apache-2.0
import json
import pathlib

import fixtures
import testtools

from os_vif_internalport.bench.traffic import saved


def iteration(seconds, failed=False):
    action = {
        'name': 'create',
        'started_at': 100,
        'finished_at': 100 + seconds,
    }
    return {
        'duration': seconds + 1,
        'error': ['Timeout', '', ''] if failed else [],
        'atomic_actions': [action | {'failed': True} if failed else action],
    }


def report(*runs, status='finished', first=0):
    workloads = [
        {
            'uuid': f'run-{number}',
            'scenario': {'Some.scenario': {}},
            'runner': {'constant': {'times': len(data), 'concurrency': 5}},
            'data': data,
            'sla_results': {
                'sla': [
                    {'criterion': 'rate', 'success': bool(data), 'detail': ''}
                ]
            },
        }
        for number, data in enumerate(runs, first)
    ]
    task = {
        'status': status,
        'created_at': f'2026-01-0{first + 1}T10:00:00',
        'subtasks': [{'title': 'nets', 'workloads': workloads}],
    }
    return json.dumps({'info': {'rally_version': '5'}, 'tasks': [task]})


class TestRally(testtools.TestCase):
    def read(self, *texts, settings=()):
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        names = []
        for number, text in enumerate((*texts, *settings)):
            names.append(str(folder / f'f{number}.json'))
            pathlib.Path(names[-1]).write_text(text)
        self.result = saved.import_files(
            names[: len(texts)], names[len(texts) :]
        )
        return {
            (s.cell.path, s.cell.measure.name): [x.value for x in s.samples]
            for s in self.result.series
        }

    def test_each_action_has_percentiles_of_its_successes(self):
        data = [*map(iteration, range(101)), *[iteration(999, True)] * 101]
        found = self.read(report(data))
        for name, value in (
            ('p50', 50),
            ('p95', 95),
            ('p99', 99),
            ('failures', 50),
        ):
            self.assertEqual([value], found['create', name])
        self.assertEqual([100], found['total', 'p99'])

    def test_reruns_and_further_reports_are_rounds(self):
        found = self.read(
            report([iteration(1)], [iteration(2)]),
            report([iteration(3)], first=2),
        )
        self.assertEqual([1, 2, 3], found['create', 'p50'])
        self.assertEqual('2026-01-01 10:00:00+00:00', str(self.result.created))

    def test_runs_of_another_size_are_no_reruns(self):
        self.read(report([iteration(1)], [iteration(2)] * 2))
        cases = {series.cell.case for series in self.result.series}
        self.assertEqual({'nets', 'nets (2)'}, cases)

    def test_a_workload_that_never_began_has_failed(self):
        found = self.read(report([], status='aborted'))
        self.assertEqual({('total', 'failures'): [100]}, found)
        self.assertTrue(self.result.partial and self.result.has_failed)

    def test_the_settings_of_several_hosts_stay_apart(self):
        listed = '[{"name": "kernel", "value": "6"}]'
        self.read(report([iteration(1)]), settings=[listed] * 2)
        names = [each.name for each in self.result.settings]
        self.assertEqual(['f1.kernel', 'f2.kernel'], names[:2])

    def test_a_bad_report_is_named(self):
        good = report([iteration(1)])
        for cause, *texts in (
            ('cut off', good[:-9]),
            ('no workload', report()),
            ('impossible duration', report([iteration(-5)])),
            ("'101' is not a number", good.replace('101', '"101"')),
            ("'data' is missing", good.replace('"data"', '"x"')),
            ('repeats a run', good, good),
        ):
            error = self.assertRaises(saved.BadFilesError, self.read, *texts)
            self.assertIn(cause, str(error))
