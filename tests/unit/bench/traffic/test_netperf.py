# SPDX-License-Identifier: Apache-2.0
"""netperf with output selectors."""

import contextlib

import testtools

from os_vif_internalport.bench.traffic import reading
from os_vif_internalport.bench.traffic import saved
from tests.unit.bench.traffic import outputs

BANNER, CSV = outputs.NETPERF_BANNER, outputs.NETPERF_CSV
UDP = outputs.NETPERF_CSV_UDP
TCP_FORMS = (CSV, outputs.NETPERF_KEYWORDS, outputs.NETPERF_COLUMNS)


def values(text):
    return [each.value for each in saved.readings(text)]


class TestSelectors(testtools.TestCase):
    def refused(self, cause, text):
        error = self.assertRaises(reading.MeasurementError, values, text)
        self.assertIn(cause, str(error))

    def test_the_unit_counts(self):
        for unit, mbit_s in ('10^9bits', 80_000), ('Bytes', 0.00064):
            for text in TCP_FORMS:
                found = values(text.replace('10^6bits', unit))
                self.assertEqual([mbit_s], found)

    def test_a_log_has_a_figure_for_each_run(self):
        prompt = '$ netperf -H 192.0.2.7 -- -o a,b,c\n'
        self.assertEqual([80] * 3, values(prompt.join(TCP_FORMS)))

    def test_interim_results_are_passed_over(self):
        interim = f'{BANNER}70.00,10^6bits/s,1.000,1700000000.000\n'
        self.assertEqual([80], values(CSV.replace(BANNER, interim)))

    def test_a_spreadsheet_may_have_saved_it(self):
        text = CSV.replace(',', ';').replace('80.00', '80,5')
        self.assertEqual([80.5], values(text))

    def test_the_selectors_that_are_missing_are_named(self):
        for rest in 'Throughput\n80.00\n', 'MEAN_LATENCY=9.00\n', ' 80.00\n':
            self.refused('-o THROUGHPUT,THROUGHPUT_UNITS', BANNER + rest)
        self.refused('no REMOTE_RECV_CALLS', CSV.replace('TCP', 'UDP'))

    def test_a_failure_is_given_in_netperfs_words(self):
        self.refused('refused', f'{BANNER}netperf: connect: refused\n')

    def test_no_cut_gives_another_figure(self):
        for text in (*TCP_FORMS, UDP):
            for end in range(len(text)):
                with contextlib.suppress(reading.MeasurementError):
                    self.assertEqual(values(text), values(text[:end]), end)

    def test_runs_without_a_banner_of_their_own_are_not_passed_over(self):
        self.refused('more than one', f'{CSV}90.00,10^6bits/s,7.00\n')
        self.refused('more than one', f'{TCP_FORMS[1]}THROUGHPUT=7.00\n')
        self.refused('more than one', f'{TCP_FORMS[2]}9.00 7.00 10^6bits/s\n')

    def test_columns_that_lost_their_spacing_give_no_figure(self):
        text = outputs.NETPERF_COLUMNS.replace('90.00      ', '90.00     1')
        self.refused('no THROUGHPUT', text)

    def test_udp_keeps_its_size_and_cannot_gain_datagrams(self):
        [found] = saved.readings(UDP)
        self.assertEqual('32', found.settings[-1].value)
        self.refused('impossible loss', UDP.replace('800', '1800'))
