# SPDX-License-Identifier: Apache-2.0

import io

import fixtures
import testtools

from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.report import terminal
from os_vif_internalport.bench.results import model


def imported(name):
    return model.Series(
        model.Cell(name, '', model.UDP),
        (model.Sample(1, 1234567.8),),
        model.Source(name, 'iperf3', '32-byte datagrams'),
    )


class TestTerminal(testtools.TestCase):
    def show(self, *series, columns='80', **fields):
        self.useFixture(fixtures.EnvironmentVariable('COLUMNS', columns))
        self.useFixture(fixtures.EnvironmentVariable('FORCE_COLOR'))
        stream = io.StringIO()
        with fixtures.MonkeyPatch('sys.__stdout__', stream):
            terminal.show(
                model.Result(command='', series=series, **fields), stream
            )
        return stream.getvalue()

    def test_a_result_shows_medians_ratios_and_its_clock(self):
        a, b = (model.Cell(case, 'vm-vm', model.TCP) for case in 'ab')
        samples = tuple(map(model.Sample, (1, 2, 3), (1, 1900, 2000)))
        shown = self.show(
            model.Series(a, samples),
            model.Series(b, samples),
            ratios=(model.Ratio(a, b, 1, 0.98, 1.02, 3, 0.95),),
            method=model.Method(3, 1, 7),
            host=model.HostFacts('6.12', '3.1', 'kernel', 'wall', 1500),
            partial=True,
        )
        for part in '1,900', '1.00 (0.98 to 1.02)', 'wall clock', 'Partial':
            self.assertIn(part, shown)

    def test_markup_and_escapes_in_a_name_stay_text(self):
        shown = self.show(imported('[/red]:x:\x1b[2J'))
        self.assertIn(r'[/red]:x:\x1b[2J', shown)
        self.assertNotIn('\x1b', shown)

    def test_wide_spaces_and_joiners_are_ordinary_text(self):
        name = 'a\N{NO-BREAK SPACE}b\N{ZERO WIDTH NON-JOINER}c'
        self.assertEqual(name, notation.as_text(name))

    def test_a_long_name_folds_and_leaves_the_figure_whole(self):
        shown = self.show(imported('Z' * 200))
        self.assertEqual(200, shown.count('Z'))
        self.assertIn('1,234,568', shown)
        self.assertLessEqual(max(map(len, shown.splitlines())), 80)

    def test_in_a_pipe_a_long_name_stays_whole(self):
        self.assertIn('Z' * 200, self.show(imported('Z' * 200), columns=None))

    def test_small_figures_keep_their_digits(self):
        self.assertEqual(
            ['0.058', '299.7', '270', '0'],
            [notation.figure(v) for v in (0.058, 299.71, 270.0, 0)],
        )
