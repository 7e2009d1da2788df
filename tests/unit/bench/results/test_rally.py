# SPDX-License-Identifier: Apache-2.0
import json
import os
import pathlib
import tracemalloc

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

    def test_runs_in_other_contexts_are_no_reruns(self):
        whole = json.loads(report([iteration(1)], [iteration(2)]))
        workloads = whole['tasks'][0]['subtasks'][0]['workloads']
        for tenants, workload in enumerate(workloads, 1):
            workload['contexts'] = {'users': {'n': tenants, 'key': 'secret'}}
        self.read(json.dumps(whole))
        self.assertEqual(
            {'nets', 'nets (2)'}, {s.cell.case for s in self.result.series}
        )
        found = {each.name: each.value for each in self.result.settings}
        self.assertNotEqual(
            found['rally.nets.contexts'], found['rally.nets (2).contexts']
        )
        self.assertNotIn('secret', str(found))

    def test_the_output_of_task_results_is_read_too(self):
        runner = {'type': 'constant', 'times': 3, 'concurrency': 5}
        done = {'timestamp': 86_400, 'duration': 5, 'error': []}
        workload = {
            'key': {'name': 'Nets.create', 'pos': 0, 'kw': {'runner': runner}},
            'result': [
                done | {'atomic_actions': {'create': 1, 'create (2)': 2}},
                done | {'atomic_actions': {'create': 9}, 'error': ['Timeout']},
            ],
            'sla': [],
            'full_duration': 11,
        }
        found = self.read(json.dumps([workload], indent=4))
        self.assertEqual([3], found['create', 'p50'])
        self.assertEqual([50], found['create', 'failures'])
        self.assertEqual('1970-01-02 00:00:00+00:00', str(self.result.created))
        self.assertTrue(self.result.partial)

    def test_a_report_over_the_limit_is_refused_unread(self):
        path = pathlib.Path(self.useFixture(fixtures.TempDir()).path, 'r')
        path.write_text(report([iteration(1)]))
        os.truncate(path, saved.MAX_RALLY_MIB * 2**20 + 1)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        with testtools.ExpectedException(saved.BadFilesError, '.*of 256 MiB'):
            saved.import_files([str(path)])
        self.assertLess(tracemalloc.get_traced_memory()[1], 2**20)

    def test_a_workload_that_never_began_has_failed(self):
        found = self.read(report([], status='aborted'))
        self.assertEqual({('total', 'failures'): [100]}, found)
        self.assertTrue(self.result.partial and self.result.has_failed)

    def test_the_settings_of_several_hosts_stay_apart(self):
        listed = '[{"name": "kernel", "value": "6"}]'
        self.read(report([iteration(1)]), settings=[listed] * 2)
        names = [each.name for each in self.result.settings]
        self.assertEqual(['f1.kernel', 'f2.kernel'], names[:2])

    def test_the_encoding_of_settings_is_not_guessed(self):
        listed = '[{"name": "Net 👩‍💻 ✅", "value": "6.1"}]'
        self.read(report([iteration(1)]), settings=[listed])
        self.assertEqual('Net 👩‍💻 ✅', self.result.settings[0].name)

    def test_a_bad_report_is_named(self):
        good = report([iteration(1)])
        for cause, *texts in (
            ('cut off', good[:-9]),
            ('no workload', report()),
            ('impossible duration', report([iteration(-0.5)])),
            ('>= 0.0', report([iteration(-5)])),
            ('got `str` - at `$.tasks[0]', good.replace('101', '"101"')),
            ('missing required field `data`', good.replace('"data"', '"x"')),
            ('repeats a run', good, good),
        ):
            error = self.assertRaises(saved.BadFilesError, self.read, *texts)
            self.assertIn(cause, str(error))
