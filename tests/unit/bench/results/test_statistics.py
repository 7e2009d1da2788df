# SPDX-License-Identifier: Apache-2.0

import math
import random

import hypothesis
from hypothesis import strategies as st
import testtools

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics

seeded = hypothesis.settings(derandomize=True, database=None, deadline=None)
figures = st.floats(1e-3, 1e6)


def series(values, measure=model.TCP, first=1):
    samples = (model.Sample(*pair) for pair in enumerate(values, first))
    return model.Series(model.Cell('case', 'path', measure), tuple(samples))


class TestRatio(testtools.TestCase):
    def test_the_interval_is_students_t_on_the_logarithms(self):
        # The logarithms are 0, 1 and 2, and t is 4.3027 for 2 degrees.
        ratio = statistics.ratio(
            series([1, math.e, math.e**2]), series([1, 1, 1])
        )
        self.assertAlmostEqual(math.e, ratio.value)
        self.assertAlmostEqual(1 + 4.3027 / 3**0.5, math.log(ratio.high), 3)

    def test_rounds_are_paired_by_number_which_cancels_drift(self):
        ratio = statistics.ratio(
            series([1, 20, 2000]), series([10, 1000, 7], first=2)
        )
        self.assertEqual(2, ratio.rounds)
        self.assertAlmostEqual(2, ratio.low)
        self.assertAlmostEqual(2, ratio.high)

    def test_one_round_a_zero_or_another_measure_gives_no_ratio(self):
        for other in series([1]), series([1, 0]), series([1, 2], model.PING):
            self.assertRaises(
                statistics.NoRatioError,
                statistics.ratio,
                series([1, 2]),
                other,
            )

    @seeded
    @hypothesis.given(st.lists(st.tuples(figures, figures), min_size=2))
    def test_swapping_the_sides_inverts_the_interval(self, pairs):
        a, b = map(series, zip(*pairs, strict=True))
        product = statistics.ratio(a, b).low * statistics.ratio(b, a).high
        self.assertAlmostEqual(1, product)

    def test_the_interval_holds_the_truth_95_times_in_100(self):
        rng = random.Random(1)

        def holds(rounds):
            drift = [rng.uniform(500, 2000) for _ in range(rounds)]
            ratio = statistics.ratio(
                series([1.2 * d * rng.gauss(1, 0.1) for d in drift]),
                series([d * rng.gauss(1, 0.1) for d in drift]),
            )
            return ratio.low <= 1.2 <= ratio.high

        for rounds in (2, 5, 20):
            coverage = sum(holds(rounds) for _ in range(2000)) / 2000
            self.assertAlmostEqual(0.95, coverage, delta=0.015)


class TestDistribution(testtools.TestCase):
    def percentiles(self, count):
        found = statistics.distribution(range(count, 0, -1))
        return {each.percent: each.value for each in found}

    def test_percentiles_are_values_that_were_seen(self):
        found = self.percentiles(1000)
        self.assertEqual(
            [1, 500, 990, 999, 1000],
            [found[percent] for percent in (0, 50, 99, 99.9, 100)],
        )

    def test_too_few_values_give_no_percentile_in_the_tail(self):
        self.assertEqual([95, 98, 100], list(self.percentiles(50))[-3:])
        self.assertEqual({0: 1, 100: 1}, self.percentiles(1))
        self.assertEqual({}, self.percentiles(0))
