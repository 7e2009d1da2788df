# SPDX-License-Identifier: Apache-2.0
import collections
import contextlib
import itertools
import random

import testtools

from os_vif_internalport.bench.measure import gate
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.results import model
from tests.unit.bench.measure import made_up

HOST = model.HostFacts('6.12', '3.1', 'kernel', 'wall', 1500)


def demand(measure=model.TCP, minimum=0.9):
    cells = (model.Cell(case, 'path', measure) for case in ('ours', 'veth'))
    return gate.Demand(*cells, minimum)


def plan(demands):
    measures = [each.cell.measure for each in demands]
    return made_up.plan(['ours', 'veth'], ['path'], measures, 30)


def judged(measure, *demands, ending=()):
    demands = demands or [demand()]
    planned, seen = plan(demands), []
    rule = gate.Gate(planned, demands, 5)
    with contextlib.suppress(ending):
        made_up.play(planned, measure, seen, rule.steps_wanted, True)
    return rule.judge(seen, summary.summarise(planned, seen, HOST))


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
                judged(link(ratio, 0.1, seed)).checks[0].passed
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
        [found] = judged(link(1 / 3, 0)).checks
        self.assertEqual(
            'too slow: in tcp, path, ours has 0.333 of the speed of veth '
            '(0.333 to 0.333 at 99.2%, 5 rounds); the minimum is 0.9',
            found.detail,
        )

    def test_noise_fails_at_the_limit_of_rounds(self):
        values = itertools.cycle((30, 270))
        result = judged(
            lambda cell: next(values) if cell.case == 'ours' else 100
        )
        [found] = result.checks
        self.assertTrue(found.is_too_noisy)
        self.assertRegex(found.detail, '^too noisy')
        self.assertEqual(30, result.ratios[0].rounds)
        self.assertTrue(result.has_failed)

    def test_a_longer_round_trip_is_slower(self):
        for ratio, is_failure in ((1.5, True), (0.5, False)):
            [found] = judged(link(ratio, 0), demand(model.PING)).checks
            self.assertEqual(is_failure, not found.passed)

    def test_only_the_undecided_get_more_rounds(self):
        taken = collections.Counter()
        noisy = link(0.9, 1)

        def measure(cell):
            taken[cell.measure] += 1
            return noisy(cell)

        result = judged(measure, demand(), demand(model.UDP, minimum=None))
        self.assertEqual({model.TCP: 60, model.UDP: 10}, taken)
        self.assertEqual([5, 30], [each.rounds for each in result.ratios])
        self.assertEqual(['tcp over veth'], [c.subject for c in result.checks])
        self.assertFalse(result.partial)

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
        values = [1, 2, 3]
        result = judged(lambda cell: values.pop(), ending=IndexError)
        self.assertTrue(result.partial)
        self.assertEqual(3, sum(len(each.samples) for each in result.series))

    def test_rounds_that_allow_no_look_are_refused(self):
        self.assertRaises(ValueError, gate.Gate, plan([demand()]), [], 31)
