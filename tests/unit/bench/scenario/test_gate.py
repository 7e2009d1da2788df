# SPDX-License-Identifier: Apache-2.0
import collections
import itertools
import random

import testtools

from os_vif_internalport.bench.measure import gate
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import verdict

HOST = model.HostFacts('6.12', '3.1', 'kernel', 'wall', 1500)


def demand(measure=model.TCP, minimum=0.9):
    cells = (model.Cell(case, 'path', measure) for case in ('ours', 'veth'))
    return gate.Demand(*cells, minimum)


def judged(measure, *demands):
    judge = gate.Gate(demands or [demand()], verdict.Rule(), 1, seed=1)
    judge.run(measure)
    return judge


def link(ratio, noise, seed=0):
    """Each pair's ratio has this relative standard deviation."""
    chance = random.Random(seed)
    return lambda cell: (
        100 * ratio * chance.lognormvariate(0, noise)
        if cell.case == 'ours'
        else 100
    )


class SimulationTest(testtools.TestCase):
    RUNS = 2000

    def share_that_passes(self, ratio):
        return (
            sum(
                not judged(link(ratio, 0.1, seed)).verdicts[0].is_failure
                for seed in range(self.RUNS)
            )
            / self.RUNS
        )

    def test_a_link_as_fast_as_veth_fails_in_under_1_percent(self):
        self.assertGreater(self.share_that_passes(1), 0.99)

    def test_a_link_that_is_20_percent_slower_passes_in_under_1_percent(self):
        self.assertLess(self.share_that_passes(0.8), 0.01)

    def test_looking_six_times_is_no_more_lenient_than_looking_once(self):
        # One 95% interval lies wholly above the truth in 2.5% of runs.
        self.assertLess(self.share_that_passes(0.9), 0.025)


class GateTest(testtools.TestCase):
    def test_a_slow_link_fails_with_its_figures(self):
        [found] = judged(link(1 / 3, 0)).verdicts
        self.assertEqual(
            'too slow: in tcp, path, ours has 0.333 of the speed of veth '
            '(0.333 to 0.333 at 99.2%, 5 rounds); the minimum is 0.9',
            str(found),
        )

    def test_noise_fails_at_the_limit_of_rounds(self):
        values = itertools.cycle((30, 270))
        [found] = judged(
            lambda cell: next(values) if cell.case == 'ours' else 100
        ).verdicts
        self.assertEqual(verdict.Outcome.TOO_NOISY, found.outcome)
        self.assertEqual(30, found.ratio.rounds)
        self.assertTrue(found.is_failure)

    def test_a_longer_round_trip_is_slower(self):
        for ratio, is_failure in ((1.5, True), (0.5, False)):
            [found] = judged(link(ratio, 0), demand(model.PING)).verdicts
            self.assertEqual(is_failure, found.is_failure)

    def test_only_the_undecided_get_more_rounds(self):
        taken = collections.Counter()
        noisy = link(0.9, 1)

        def measure(cell):
            taken[cell.measure] += 1
            return noisy(cell)

        judge = judged(measure, demand(), demand(model.UDP, minimum=None))
        self.assertEqual({model.TCP: 60, model.UDP: 10}, taken)
        self.assertFalse(judge.verdicts[0].is_failure)
        self.assertFalse(judge.result('test', HOST).partial)

    def test_each_case_comes_once_a_round_in_changing_order(self):
        cases = []
        judged(
            lambda cell: cases.append(cell.case) or 1,
            demand(),
            demand(model.UDP),
        )
        rounds = {tuple(cases[at : at + 4]) for at in range(0, 20, 4)}
        ours, veth = ('ours',) * 2, ('veth',) * 2
        self.assertEqual({ours + veth, veth + ours}, rounds)

    def test_a_failed_measurement_leaves_a_partial_result(self):
        values = iter([1, 2, 3])
        judge = gate.Gate([demand()], verdict.Rule(), 1, seed=1)
        self.assertRaises(StopIteration, judge.run, lambda cell: next(values))
        result = judge.result('test', HOST)
        self.assertTrue(result.partial)
        self.assertEqual(3, sum(len(each.samples) for each in result.series))

    def test_rounds_that_allow_no_look_are_refused(self):
        self.assertRaises(ValueError, verdict.Rule, 5, 4)
