# SPDX-License-Identifier: Apache-2.0

import dataclasses
import datetime
import errno
import json
import pathlib

import fixtures
import hypothesis
from hypothesis import strategies as st
import testtools

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import store

seeded = hypothesis.settings(derandomize=True, database=None, deadline=None)

# Files like these exist in the field. Never edit them.
VERSION_1 = """{
"format": "internalport-bench-result", "version": 1, "command": "fabrics",
"created": "2026-01-02T03:04:05+00:00", "partial": false,
"method": {"rounds": 2, "seconds": 1, "seed": 7},
"host": {"kernel": "6.12", "ovs": "3.1", "datapath": "kernel",
  "clock": "wall", "mtu_bytes": 1500, "cpus": 1,
  "offloads": [{"device": "qvb", "feature": "tso", "enabled": true}]},
"series": [
  {"cell": {"case": "a", "path": "p", "measure": TCP}, "source": null,
   "samples": [{"round": 1, "value": 20.5}, {"round": 2, "value": 21}]},
  {"cell": {"case": "b", "path": "p", "measure": TCP},
   "source": {"file": "b.txt", "tool": "iperf3", "note": ""},
   "samples": [{"round": 1, "value": 10}]}],
"ratios": [
  {"cell": {"case": "a", "path": "p", "measure": TCP},
   "baseline": {"case": "b", "path": "p", "measure": TCP},
   "value": 2, "low": 1.5, "high": 2.5, "rounds": 2, "confidence": 0.95}]
}""".replace(
    'TCP', '{"name": "tcp", "unit": "Mbit/s", "higher_is_better": true}'
)
VERSION_2 = """{
"format": "internalport-bench-result", "version": 2, "command": "run",
"created": "2026-01-02T03:04:05+00:00", "partial": true, "method": null,
"host": null, "ratios": [], "title": "t", "description": "d", "notes": ["n"],
"series": [{"cell": CELL, "source": null, "samples": [
  {"round": 1, "value": 2, "trace": [{"time_s": 1, "value": 2}]}]}],
"cases": [{"name": "a", "settings": [{"name": "mtu", "value": "9000"}]}],
"checks": [{"subject": "s", "rule": "r", "passed": false, "detail": "d"}],
"settings": [{"name": "kernel", "value": "6.12"}],
"comparison": {"old": "o", "new": "n", "threshold": 0.05, "confidence": 0.95,
  "changes": [{"cell": CELL, "outcome": "worse", "is_regression": true,
    "old": 4, "new": 2, "ratio": 0.5, "low": 0.4, "high": 0.6}],
  "differences": [{"name": "kernel", "old": null, "new": "6.12"}]}
}""".replace(
    'CELL',
    '{"case": "a", "path": "p", "concurrency": 2, "measure": '
    '{"name": "tcp", "unit": "Mbit/s", "higher_is_better": true}}',
)
VERSION_3 = (
    VERSION_2.replace('"version": 2', '"version": 3')
    .replace('"trace"', '"pairs": [0.5, 1.5], "trace"')
    .replace('"source"', '"distribution": [PERCENTILE], "source"')
    .replace('PERCENTILE', '{"percent": 50, "value": 2}')
    .replace('"detail"', '"summary": "s", "is_too_noisy": true, "detail"')
)
A = model.Cell('a', 'p', model.TCP)
B = model.Cell('b', 'p', model.TCP)
RESULT = model.Result(
    command='fabrics',
    created=datetime.datetime(2026, 1, 2, 3, 4, 5, tzinfo=datetime.UTC),
    method=model.Method(rounds=2, seconds=1, seed=7),
    host=model.HostFacts(
        '6.12',
        '3.1',
        'kernel',
        'wall',
        1500,
        (model.Offload('qvb', 'tso', True),),
        cpus=1,
    ),
    series=(
        model.Series(A, (model.Sample(1, 20.5), model.Sample(2, 21))),
        model.Series(
            B, (model.Sample(1, 10),), model.Source('b.txt', 'iperf3')
        ),
    ),
    ratios=(model.Ratio(A, B, 2, 1.5, 2.5, 2, 0.95),),
)


class TestFormat(testtools.TestCase):
    def refused(self, cause, old, new):
        text = VERSION_1.replace(old, new, 1)
        error = self.assertRaises(store.ResultFileError, store.loads, text)
        self.assertIn(cause, str(error))

    def test_version_1_opens(self):
        self.assertEqual(RESULT, store.loads(VERSION_1))

    def test_version_2_opens_whole(self):
        expected = json.loads(VERSION_2) | {'version': 3}
        expected['series'][0]['distribution'] = []
        expected['series'][0]['samples'][0]['pairs'] = []
        expected['checks'][0] |= {'summary': '', 'is_too_noisy': False}
        self.assertEqual(
            expected, json.loads(store.dumps(store.loads(VERSION_2)))
        )

    def test_version_3_opens_whole_and_is_what_is_written(self):
        self.assertEqual(
            json.loads(VERSION_3),
            json.loads(store.dumps(store.loads(VERSION_3))),
        )

    def test_a_newer_file_asks_for_an_upgrade(self):
        self.refused('upgrade', '"version": 1', '"version": 4, "more": 1')

    def test_other_json_is_not_a_result(self):
        self.refused('not a result', VERSION_1, '[]')
        self.refused('not a result', 'internalport-bench-result', 'other')

    def test_damage_is_pointed_at(self):
        where = 'result.series[0].samples[0]'
        self.refused(f'got `str` - at `{where}.value', '20.5', '"20.5"')
        self.refused(f'got `bool` - at `{where}.value', '20.5', 'true')
        self.refused(f'negative, not nan - at `{where}', '20.5', 'NaN')
        self.refused(f'negative, not -1.0 - at `{where}', '20.5', '-1')
        self.refused(f'`value` - at `{where}', ', "value": 20.5', '')
        self.refused("unknown key 'cpu'", '"cpus"', '"cpu"')
        self.refused('result.created', '"created"', '"title"')
        self.refused('a round appears twice', '"round": 2', '"round": 1')
        self.refused('has no series', '"case": "a"', '"case": "c"')
        self.refused('does not hold', '"low": 1.5', '"low": 2.1')
        self.refused('damaged', VERSION_1, VERSION_1[:-1])
        self.refused('damaged', VERSION_1, '[' * 100_000)

    @seeded
    @hypothesis.given(st.text(), st.floats(0, allow_infinity=False))
    def test_any_name_measure_and_figure_come_back_the_same(self, name, value):
        cell = model.Cell(name, name, model.Measure(name, name, False))
        series = model.Series(cell, (model.Sample(1, value),))
        result = model.Result(command='import', series=(series,))
        self.assertEqual(result, store.loads(store.dumps(result)))


class TestFiles(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)

    def test_earlier_results_are_all_kept(self):
        for command in 'abc':
            result = dataclasses.replace(RESULT, command=command)
            store.write(result, self.folder)
        self.assertEqual(
            {'result.1.json': 'a', 'result.2.json': 'b', 'result.json': 'c'},
            {p.name: store.read(p).command for p in self.folder.iterdir()},
        )

    def test_a_full_disk_leaves_the_folder_as_it_was(self):
        path = store.write(RESULT, self.folder).path
        full = OSError(errno.ENOSPC, 'No space left on device')
        self.useFixture(fixtures.MockPatch('os.fsync', side_effect=full))
        with testtools.ExpectedException(store.ResultFileError, '.*No space'):
            store.write(dataclasses.replace(RESULT, partial=True), self.folder)
        self.assertEqual([path], list(self.folder.iterdir()))
        self.assertEqual(RESULT, store.read(self.folder))

    def test_an_unreadable_file_is_named(self):
        with testtools.ExpectedException(
            store.ResultFileError, '.*result.json: No such file'
        ):
            store.read(self.folder)
