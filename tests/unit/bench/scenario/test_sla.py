# SPDX-License-Identifier: Apache-2.0
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.scenario import records
from os_vif_internalport.bench.traffic import flows
from tests.unit.bench.scenario import files

MBIT_S = {'veth': (80, 120), 'internal+indexed': (180, 220)}
TWO_PAIRS = ('compute_nodes: 2', 'density: 2')


def observe(plan):
    def figures(case, scale):
        trace = tuple(
            model.Point(time_s, scale * value)
            for time_s, value in enumerate(MBIT_S[case.name], 1)
        )
        mean = scale * sum(MBIT_S[case.name]) / 2
        return {
            'bandwidth': flows.Figure(mean, trace),
            'bandwidth_received': flows.Figure(mean, trace),
            'retransmits': flows.Figure(0, (model.Point(1, 0),)),
        }

    return [
        rounds.Observation(
            index,
            number,
            tuple(figures(step.case, n + 1) for n in range(step.level)),
        )
        for number in (1, 2, 3)
        for index, step in enumerate(plan.steps)
    ]


class TestSla(files.TestCase):
    def result(self, sla, *swaps, count=None, clock='wall'):
        plan = self.read(files.SLA, sla, *swaps)
        host = model.HostFacts('6', '3', 'kernel', clock, 1500)
        seen = observe(plan)[:count]
        return records.judge(plan, seen, summary.summarise(plan, seen, host))

    def test_conditions_and_selectors(self):
        agent = "[type == 'agent'] >> "
        for sla, verdicts in {
            files.SLA: [False, True],
            f'{agent}(stats.bandwidth.min == 80)': [True, False],
            f'{agent}(stats.bandwidth.max != 120)': [False, True],
            f'{agent}(90 < stats.bandwidth.avg * (100 - 5) / 100 < 99)': [
                True,
                False,
            ],
            f'{agent}(not stats.retransmits.max > 0 or 1 > 2)': [True, True],
            f'{agent}(1 / (stats.bandwidth.avg - 100) > 0)': [False, True],
            f'{agent}(ratio.bandwidth.low > 1.9)': [True],
            "[case & 'int.*x', type == 'agent'] >> (mtu < 0)": [False] * 3,
        }.items():
            checks = self.result(sla).checks
            self.assertEqual(verdicts, [c.passed for c in checks], sla)

    def test_pairs_are_judged_one_by_one_and_added_up(self):
        result = self.result(
            "[link == 'veth'] >> (stats.bandwidth.avg > 120)", *TWO_PAIRS
        )
        self.assertEqual(
            [
                ('TCP: veth, pair 1 of 2', 'stats.bandwidth.avg is 100'),
                ('TCP: veth, pair 2 of 2', 'stats.bandwidth.avg is 200'),
                ('TCP: veth, all of 2', 'stats.bandwidth.avg is 150'),
            ],
            [(check.subject, check.detail) for check in result.checks],
        )
        sample = result.series[0].samples[0]
        self.assertEqual(300, sample.value)
        self.assertEqual([240, 360], [point.value for point in sample.trace])

    def test_a_broken_one_is_refused_with_its_line(self):
        for sla, cause in {
            '[mtu > 1] >> (stats.bandwith.avg > 1)': "'stats.bandwidth.avg'",
            '[mtu > 1] >> (stats.loss.avg > 1)': 'has no stats.loss.avg',
            "[mtu > 1] >> (mtu > 1 or mtu > 'x')": 'not supported',
            "[type == 'agnet'] >> (mtu > 1)": 'selects nothing',
            '[] >> (mtu > 1)': 'selects nothing',
            "[link == 'veth'] >> (ratio.bandwidth.avg > 1)": 'has a baseline',
            '[mtu > 1] >> (mtu > ': 'never closed',
            'stats.bandwidth.avg > 1': 'should look like',
            '[mtu > 1] >> (stats.bandwidth.avg)': 'compares nothing',
            "[mtu > 1] >> (mtu > 'x')": 'not supported',
            "[test & '('] >> (mtu > 1)": r'missing \)',
            "[mtu > 1] >> (open('x') == 1)": 'not allowed',
            '[mtu > 1] >> (test.__class__ == 1)': 'has no test.__class__',
            '[mtu > 1] >> (9 ** 9 ** 9 > 1)': 'out of range',
        }.items():
            self.assertRefused(11, f'bad SLA: .*{cause}', files.SLA, sla)

    def test_a_stopped_run_is_partial_and_passes_no_unknown_ratio(self):
        sla = "[type == 'agent'] >> (ratio.bandwidth.avg > 1)"
        result = self.result(sla, count=2)
        self.assertTrue(result.partial and result.has_failed)
        self.assertIn('was not measured', result.checks[0].detail)
        self.assertFalse(self.result(sla).partial)

    def test_a_failure_on_the_instruction_clock_says_why(self):
        for clock in ('instruction', 'wall'):
            notes = ' '.join(self.result(files.SLA, clock=clock).notes)
            self.assertEqual(clock != 'wall', 'cannot hold' in notes)
