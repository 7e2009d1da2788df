# SPDX-License-Identifier: Apache-2.0
"""The bars and the sentences that open a report."""

import dataclasses

import testtools

from os_vif_internalport.bench.report import bars
from os_vif_internalport.bench.report import charts
from os_vif_internalport.bench.report import conclusion
from os_vif_internalport.bench.report import pages
from os_vif_internalport.bench.report import tables
from os_vif_internalport.bench.results import comparison
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics
from tests.unit.bench.results import made

STOCK = (99, 100, 101)
PASSED = model.Check('TCP', 'fast', True, '')
NOISY = model.Check('TCP', 'fast', False, '', is_too_noisy=True)
FAILED = model.Check('TCP', 'fast', False, '')
USERSPACE = model.HostFacts('6.1', '3.1', 'userspace', 'wall', 1500)


def against(baseline, cases, **fields):
    base = made.series(baseline, STOCK)
    others = [made.series(*each) for each in cases.items()]
    ratios = tuple(statistics.ratio(each, base) for each in others)
    return made.result(base, *others, ratios=ratios, **fields)


def ours(values, **fields):
    return against('veth', {'internal': values}, **fields)


class TestBars(testtools.TestCase):
    def test_stock_and_ours_are_picked_from_among_the_cases(self):
        for stock, own, other in (
            ('veth', 'internal', 'ovs'),
            ('veth, MTU 9000', 'internal+indexed, MTU 9000', 'internal'),
            ('stock+200', 'both+200', 'link-only+200'),
        ):
            result = against(stock, {other: STOCK, own: (396, 400, 404)})
            [panel], _ = bars.opening(result)
            self.assertEqual(
                [('Stock', 100), ('Ours', 400)],
                [(bar.label, round(bar.value)) for bar in panel.bars],
            )
            self.assertEqual(
                'Better: 4.0 times (4.0 to 4.0)', panel.change.text
            )

    def test_the_quotient_of_the_bars_is_the_ratio(self):
        result = ours((10, 300, 320))
        [panel], _ = bars.opening(result)
        stock, own = (bar.value for bar in panel.bars)
        self.assertAlmostEqual(result.ratios[0].value, own / stock)

    def test_what_is_left_out_is_counted(self):
        result = against('a', dict.fromkeys('bcdefg', (49, 50, 51)))
        self.assertIn('4 of 6', bars.opening(result)[1])
        self.assertIn('And 4 more, under Ratios.', conclusion.findings(result))


class TestVerdict(testtools.TestCase):
    def test_noise_is_told_apart_from_a_pass_and_a_failure(self):
        wild = (50, 100, 200)
        for tone, words, result in (
            ('good', 'Passed', ours(STOCK, checks=(PASSED,))),
            ('bad', 'FAILED: 1 of 2', ours(wild, checks=(NOISY, FAILED))),
            ('unsure', 'add rounds', ours(wild, checks=(NOISY, PASSED))),
            ('unsure', 'add rounds', ours(wild)),
            ('plain', 'Measured', ours((100, 99, 101))),
            (
                'unsure',
                'add rounds',
                comparison.compare(ours(STOCK), ours(wild)),
            ),
        ):
            self.assertEqual(tone, conclusion.tone(result))
            self.assertIn(words, conclusion.verdict(result))

    def test_a_userspace_run_says_so_first_and_is_never_green(self):
        result = ours(STOCK, checks=(PASSED,), host=USERSPACE)
        for each in result, comparison.compare(result, result):
            page = pages.html(each)['report.html'].decode()
            self.assertLess(page.index('say nothing'), page.index('id="bars"'))
            self.assertEqual('plain', conclusion.tone(each))

    def test_the_long_figures_of_an_earlier_version_are_rounded(self):
        check = model.Check('TCP', 'x < 0.04', False, 'x is 0.0412346')
        [line] = conclusion.findings(made.result(checks=(check,)))
        self.assertIn('x is 0.04123 (', line)


class TestDetail(testtools.TestCase):
    def test_a_pair_that_starves_is_in_the_table_and_the_answer(self):
        samples = tuple(
            model.Sample(n, 1378 + n, pairs=(1370, 8 + n)) for n in (1, 2, 3)
        )
        cell = model.Cell('veth', 'TCP', model.TCP, 2)
        result = made.result(model.Series(cell, samples))
        self.assertEqual(
            [['1', '1,370', '1,370', '1,370'], ['2', '10', '9', '11']],
            [row[3:7] for row in tables.pairs(result).rows],
        )
        [line] = conclusion.findings(result)
        self.assertIn('pair 1 has 1,370 Mbit/s, and pair 2 has 10', line)

    def test_only_the_percentiles_that_are_known_are_given(self):
        series = dataclasses.replace(
            made.series('a', [1], model.PING),
            distribution=statistics.distribution(range(1, 101)),
        )
        [row] = tables.percentiles(made.result(series)).rows
        self.assertEqual(['1', '50', '90', '99', '–', '100', 'ms'], row[2:])

    def test_a_chart_has_a_tick_at_1_and_arrows_where_it_clips(self):
        for values, arrows in (
            ((130, 131, 133), ''),
            ((300, 330, 350), ''),
            ((10, 100, 1000), '<>'),
        ):
            [chart] = charts.ratios(ours(values))
            [axes] = chart.draw().axes
            self.assertIn(1, axes.get_xticks())
            markers = [line.get_marker() for line in axes.lines]
            self.assertEqual(arrows, ''.join(markers).replace('None', ''))
