# SPDX-License-Identifier: Apache-2.0

import contextlib
import io
import pathlib

import fixtures
import testtools

from benchmarks import __main__ as command
from benchmarks.harness import rounds
from os_vif_internalport.bench.results import store
from tests.unit.bench.lab import test_fabrics

MBIT_S = test_fabrics.MBIT_S


class CommandTest(testtools.TestCase):
    def judge(self, mbit_s, *options, clock='instruction'):
        directory = self.useFixture(fixtures.TempDir()).path
        result = test_fabrics.result_of(mbit_s, clock)
        store.write(result, pathlib.Path(directory))
        said = io.StringIO()
        with (
            contextlib.redirect_stdout(said),
            contextlib.redirect_stderr(said),
        ):
            status = command.main(['fabric_targets', directory, *options])
        self.said = said.getvalue()
        self.assertNotIn('Traceback', self.said)
        return status

    def test_a_result_within_every_bound_passes(self):
        self.assertEqual(0, self.judge(MBIT_S))
        self.assertRegex(self.said, r'over veth,.* 1\.05 .*at least 0\.97 +ok')

    def test_any_one_figure_past_its_bound_fails(self):
        for case, value in (
            ('veth', 1100),
            ('veth-no-offloads', 175),
            ('ovs', 1200),
            ('control', 1060),
            ('control', 1040),
        ):
            self.assertEqual(1, self.judge(MBIT_S | {case: (value, value)}))
            self.assertEqual(1, self.said.count('FAILED'), case)

    def test_a_quick_run_judges_nothing(self):
        self.assertEqual(
            0, self.judge(MBIT_S | {'ovs': (2e3,) * 2}, '--quick')
        )
        self.assertEqual(4, self.said.count('not judged'))

    def test_another_clock_or_a_missing_case_gives_no_verdict(self):
        self.assertEqual(2, self.judge(MBIT_S, clock='wall'))
        self.assertEqual(2, self.judge({'internal': (1, 1)}))


class RoundsTest(testtools.TestCase):
    def test_a_ratio_cancels_what_slows_a_whole_round(self):
        order = []

        def take(case, number):
            order.append(case)
            return {'ours': 3, 'stock': 2}[case] * number

        taken = rounds.paired(['ours', 'stock'], take, 10)
        found = rounds.ratio('time', taken['ours'], taken['stock'])
        self.assertEqual('95%: 1.5 to 1.5', found.detail)
        self.assertEqual({'ours', 'stock'}, set(order[::2]))
