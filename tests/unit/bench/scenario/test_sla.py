# SPDX-License-Identifier: Apache-2.0
import collections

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
        self.assertEqual((300, (100, 200)), (sample.value, sample.pairs))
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


class TestMadeUpFigures(files.TestCase):
    PING = ('iperf3', 'flent\n      method: ping')

    def judged(self, sla, figures, *swaps, **choices):
        """``figures`` takes a case's name, a round and a pair's index."""
        plan = self.read(files.SLA, sla, *swaps, **choices)
        seen = [
            rounds.Observation(
                index,
                number,
                [
                    figures(step.case.name, number, n)
                    for n in range(step.level)
                ],
            )
            for number in (1, 2, 3)
            for index, step in enumerate(plan.steps)
        ]
        return records.judge(plan, seen, summary.summarise(plan, seen, None))

    def pinged(self, condition, lost_percent, *swaps):
        def figures(case, number, pair):
            return {
                'ping_icmp': flows.Figure(1, singles=tuple(range(1, 101))),
                'ping_loss': flows.Figure(
                    lost_percent[pair] * (case == 'veth')
                ),
            }

        sla = f"[type == 'concurrency'] >> ({condition})"
        return self.judged(sla, figures, *self.PING, *swaps)

    def test_a_pair_is_judged_by_its_own_ratio(self):
        def figures(case, number, pair):
            value = 100 if case == 'veth' else (390, 10)[pair]
            return collections.defaultdict(lambda: flows.Figure(value))

        sla = '[mtu > 0] >> (ratio.bandwidth.avg > 0.9)'
        checks = self.judged(sla, figures, *TWO_PAIRS).checks
        self.assertEqual(
            [(True, '3.9'), (False, '0.1'), (True, '2')],
            [(check.passed, check.detail.split()[-1]) for check in checks],
        )

    def test_an_idle_ping_that_loses_much_fails_whatever_its_round_trip(self):
        fast = 'stats.ping_icmp.avg < 2'
        self.assertFalse(self.pinged(fast, [4]).has_failed)
        [failed] = [c for c in self.pinged(fast, [92]).checks if not c.passed]
        self.assertEqual(
            'veth, TCP: 92% of the pings were lost', failed.detail
        )
        self.assertTrue(self.pinged(fast, [0, 8], *TWO_PAIRS).has_failed)

    def test_an_sla_on_loss_has_the_last_word(self):
        self.assertFalse(
            self.pinged('stats.ping_loss.avg < 30', [20]).has_failed
        )

    def test_round_trips_have_percentiles(self):
        result = self.pinged('stats.ping_icmp.p99 < stats.ping_icmp.p50', [0])
        self.assertEqual(
            'stats.ping_icmp.p99 is 99, stats.ping_icmp.p50 is 50',
            result.checks[0].detail,
        )
        self.assertIn(model.Percentile(90, 90), result.series[0].distribution)

    def test_what_a_shell_test_prints_must_pass_in_every_round(self):
        def figures(case, number, pair):
            stdout = 'BSD' if (case, number) == ('veth', 2) else 'Linux 6'
            return {'duration': flows.Figure(1, printed=(stdout, ''))}

        result = self.judged(
            "[type == 'agent'] >> ((stdout & 'Linux.*') and stderr == '')",
            figures,
            *('iperf3', 'shell\n      program: uname'),
            allows_shell=True,
        )
        self.assertEqual([False, True], [c.passed for c in result.checks])
