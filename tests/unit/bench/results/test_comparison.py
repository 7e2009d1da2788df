# SPDX-License-Identifier: Apache-2.0
import dataclasses
import random

import testtools

from os_vif_internalport.bench.results import comparison
from os_vif_internalport.bench.results import model
from tests.unit.bench.results import made

STEADY = (99, 100, 101)
HOST = model.HostFacts('6.1', '3.1', 'kernel', 'wall', 1500)


class TestComparison(testtools.TestCase):
    def judge(self, old, new, measure=model.TCP, **options):
        results = (
            made.result(made.series('a', v, measure)) for v in (old, new)
        )
        found = comparison.compare(*results, **options)
        [change] = found.comparison.changes
        self.assertEqual(change.is_regression, found.has_failed)
        return change.outcome, change.is_regression

    def test_only_a_clear_and_large_loss_is_a_regression(self):
        slower = (79, 80, 81)
        for expected, *arguments in (
            (('worse', True), STEADY, slower),
            (('better', False), STEADY, slower, model.PING),
            (('worse', True), slower, STEADY, model.PING),
            (('worse', False), STEADY, (95, 96, 97)),
            (('same', False), STEADY, (50, 80, 120)),
            (('same', False), (0, 0), (0, 0), model.PING),
            (('worse', True), (0, 0, 0), (8, 9, 8), model.PING),
            (('worse', True), [100], [80]),
            (('same', False), [100], [98]),
            (('failed', True), (0, 0), (0, 0.04), model.FAILURES),
            (('worse', False), slower, STEADY, model.LOSS),
        ):
            self.assertEqual(expected, self.judge(*arguments), arguments)
        self.assertEqual(
            ('worse', False), self.judge(STEADY, slower, threshold=0.3)
        )

    def test_many_steady_rounds_lend_no_weight_to_a_few_noisy_ones(self):
        self.assertEqual(('same', False), self.judge(STEADY * 10, (60, 110)))
        self.assertEqual(
            ('worse', True), self.judge((70, 100, 140) * 10, (80, 80.1))
        )

    def test_a_lone_sample_is_as_noisy_as_the_other_side(self):
        self.assertEqual(('worse', True), self.judge(STEADY, [80]))
        self.assertEqual(('same', False), self.judge([80], (70, 100, 140)))

    def test_what_is_missing_is_a_regression_and_what_is_new_is_not(self):
        old, new = (made.result(made.series(case, STEADY)) for case in 'ab')
        changes = comparison.compare(old, new).comparison.changes
        self.assertEqual(
            [('missing', True), ('new', False)],
            [(change.outcome, change.is_regression) for change in changes],
        )

    def test_a_partial_run_or_a_newly_failed_sla_fails(self):
        good, bad = (
            made.result(
                made.series('a', STEADY),
                checks=(model.Check('a', 'fast', passed, ''),),
            )
            for passed in (True, False)
        )
        partial = dataclasses.replace(good, partial=True)
        for has_failed, *results in (
            (True, good, bad),
            (False, bad, bad),
            (False, bad, good),
            (True, good, partial),
            (False, partial, good),
        ):
            found = comparison.compare(*results)
            self.assertEqual(has_failed, found.has_failed, results)

    def test_a_large_loss_that_noise_hides_is_pointed_out(self):
        old, new = (
            made.result(made.series('a', v)) for v in (STEADY, (50, 80, 120))
        )
        self.assertIn('too noisy', comparison.compare(old, new).notes[-1])
        self.assertNotIn('too noisy', str(comparison.compare(new, old).notes))

    def test_an_axis_that_no_name_shows_is_a_setting(self):
        old, new = (
            made.result(
                made.series('a', STEADY),
                cases=(model.Case('a', (model.Setting('rules', n),)),),
            )
            for n in ('0', '500')
        )
        self.assertEqual(
            (model.Difference('case.a.rules', '0', '500'),),
            comparison.compare(old, new).comparison.differences,
        )

    def test_another_clock_or_datapath_takes_a_flag(self):
        old = made.result(made.series('a', STEADY), host=HOST)
        for fact, value in ('clock', 'instruction'), ('datapath', 'userspace'):
            host = dataclasses.replace(HOST, **{fact: value})
            new = dataclasses.replace(old, host=host)
            with testtools.ExpectedException(
                comparison.IncomparableError, f'the {fact} is'
            ):
                comparison.compare(old, new)
            found = comparison.compare(old, new, allows_other_setting=True)
            self.assertEqual(
                [fact], [d.name for d in found.comparison.differences]
            )

    def alarms(self, runs, rounds, loss=0):
        """Return the share of runs that find a regression."""
        chance = random.Random(1)

        def measure(first_scale):
            return made.result(
                *(
                    made.series(
                        str(n),
                        [
                            (1 if n else first_scale)
                            * chance.lognormvariate(0, 0.02 + n / 200)
                            for _ in range(rounds)
                        ],
                    )
                    for n in range(50)
                )
            )

        found = [
            comparison.compare(measure(1), measure(1 - loss))
            for _ in range(runs)
        ]
        return sum(each.has_failed for each in found) / runs

    def test_50_unchanged_measurements_rarely_raise_an_alarm(self):
        for rounds in (3, 10):
            self.assertLess(self.alarms(300, rounds), 0.05)

    def test_one_real_loss_among_them_is_found(self):
        self.assertGreater(self.alarms(40, 5, loss=0.15), 0.95)
