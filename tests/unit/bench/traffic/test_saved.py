# SPDX-License-Identifier: Apache-2.0

import contextlib
import itertools
import math
import pathlib
import re

import fixtures
import hypothesis
from hypothesis import strategies as st
import testtools

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import reading
from os_vif_internalport.bench.traffic import saved
from tests.unit.bench.traffic import outputs

seeded = hypothesis.settings(derandomize=True, database=None, deadline=None)

TCP = (model.TCP, 80)
UDP = (model.UDP, 400)
PING = (model.PING, 0.25)
GOOD = {
    outputs.dump(outputs.iperf3_tcp()): TCP,
    outputs.dump(outputs.iperf3_udp()): UDP,
    outputs.IPERF3_TCP: TCP,
    outputs.IPERF3_UDP: UDP,
    outputs.IPERF2_TCP: TCP,
    outputs.IPERF2_PARALLEL: TCP,
    outputs.IPERF2_UDP: UDP,
    outputs.IPERF2_CSV: TCP,
    outputs.IPERF2_CSV_PARALLEL: TCP,
    outputs.IPERF2_CSV_UDP: UDP,
    outputs.PING: PING,
    outputs.BUSYBOX_PING: PING,
    outputs.FRENCH_PING: PING,
    outputs.BSD_PING6: PING,
    outputs.WINDOWS_PING: (model.PING, 25),
    outputs.NETPERF_TCP: TCP,
    outputs.NETPERF_UDP: UDP,
    outputs.NETPERF_CSV: TCP,
    outputs.NETPERF_KEYWORDS: TCP,
    outputs.NETPERF_COLUMNS: TCP,
    outputs.NETPERF_CSV_UDP: UDP,
    outputs.as_stream(outputs.iperf3_tcp()): TCP,
}


def figure(text):
    [found] = saved.readings(text)
    return found.measure, found.value


def without_last_line(text):
    return ''.join(text.splitlines(keepends=True)[:-1])


class TestFigures(testtools.TestCase):
    def test_every_format_gives_what_was_received(self):
        for text, expected in GOOD.items():
            self.assertEqual(expected, figure(text), text)

    def test_text_around_the_json_is_ignored(self):
        run = outputs.dump(outputs.iperf3_tcp())
        self.assertEqual(TCP, figure(f'warning: {{odd}}\n{run}$ exit\n'))

    def test_the_inflated_sum_of_an_old_iperf2_server_is_passed_over(self):
        text = outputs.IPERF2_PARALLEL.replace(
            '19.1 MBytes  80.0', '28.6 MBytes  120'
        )
        self.assertEqual(TCP, figure(text))

    def test_undated_csv_streams_whose_rows_alternate_are_added_up(self):
        second = outputs.IPERF2_CSV.replace('40000', '40001')
        lines = zip(
            outputs.IPERF2_CSV.splitlines(keepends=True),
            second.replace(',3,', ',4,').splitlines(keepends=True),
            strict=True,
        )
        text = ''.join(map(''.join, lines)).replace('2013', '1970')
        self.assertEqual((model.TCP, 160), figure(text))

    def test_a_pings_loss_is_kept(self):
        for text in outputs.PING, outputs.FRENCH_PING, outputs.WINDOWS_PING:
            self.assertEqual(25, saved.readings(text)[0].loss_percent, text)

    def test_netperf_may_count_in_other_units(self):
        text = outputs.NETPERF_TCP.replace('10^6', '10^9')
        self.assertEqual((model.TCP, 80_000), figure(text))

    def test_rates_in_bytes_count_in_powers_of_two(self):
        text = outputs.IPERF3_TCP.replace('80.0 Mbits', '10.0 MBytes')
        self.assertEqual((model.TCP, 83.88608), figure(text))

    def test_a_server_stopped_after_its_run_still_has_a_figure(self):
        text = outputs.IPERF3_TCP.replace(
            'Connecting to host', 'Accepted connection from'
        )
        text += 'Server listening on 5201\niperf3: interrupt - the server\n'
        self.assertEqual(TCP, figure(text))

    def test_colours_and_no_break_spaces_change_nothing(self):
        for text, expected in GOOD.items():
            pasted = text.replace(' ', '\x1b[0m\N{NO-BREAK SPACE}')
            self.assertEqual(expected, figure(pasted))

    def test_csv_may_have_a_spreadsheets_separators(self):
        for mark in ',;\t':
            text = outputs.IPERF2_CSV.replace('\n', ',\n').replace(',', mark)
            self.assertEqual(TCP, figure(text))

    def test_csv_may_have_a_time_stamp_that_a_spreadsheet_rounded(self):
        text = re.sub(r'(?m)^\d+', '2.01309E+13', outputs.IPERF2_CSV)
        self.assertEqual(TCP, figure(text))

    def test_ping_may_use_a_decimal_comma(self):
        text = outputs.PING.replace('0.100/0.250/0.400', '0,100/0,250/0,400')
        self.assertEqual(PING, figure(text))

    @seeded
    @hypothesis.given(st.integers(1, 10**9), st.integers(0, 10**9))
    def test_lost_packets_never_count(self, received, lost):
        text = outputs.dump(outputs.iperf3_udp(received + lost, lost))
        self.assertEqual((model.UDP, received / 2), figure(text))


class TestFaults(testtools.TestCase):
    def refused(self, cause, text):
        error = self.assertRaises(
            reading.MeasurementError, saved.readings, text
        )
        self.assertIn(cause, str(error), text)

    def test_a_failed_run_gives_the_tools_own_words(self):
        run = {**outputs.iperf3_tcp(), 'error': 'control socket has closed'}
        self.refused('has closed', outputs.dump(run))
        self.refused('refused', 'iperf3: error - Connection refused\n')
        self.refused('refused', 'tcp connect failed: Connection refused\n')
        self.refused('unreachable', 'ping: connect: Network is unreachable\n')

    def test_a_run_without_its_summary_is_cut_off(self):
        for text in (
            outputs.dump(outputs.iperf3_tcp()),
            outputs.IPERF3_UDP,
            outputs.IPERF2_TCP,
            without_last_line(outputs.IPERF2_TCP),
            outputs.IPERF2_PARALLEL,
            outputs.IPERF2_CSV,
            outputs.PING,
        ):
            self.refused('cut off', without_last_line(text))

    def test_a_csv_row_that_lost_its_last_digit_is_cut_off(self):
        self.refused('cut off', outputs.IPERF2_CSV[:-2])
        self.refused('cut off', outputs.NETPERF_TCP[:-5])

    def test_loss_outside_0_to_100_percent_is_impossible(self):
        for lost in (1001, -1):
            for text in (
                outputs.dump(outputs.iperf3_udp(lost=lost)),
                outputs.IPERF3_UDP.replace('200/', f'{lost}/'),
                outputs.IPERF2_UDP.replace('200/', f'{lost}/'),
                outputs.IPERF2_CSV_UDP.replace(',200,', f',{lost},'),
            ):
                self.refused('impossible loss', text)
        self.refused('impossible', outputs.PING.replace('3 rec', '5 rec'))

    def test_negative_and_undefined_figures_are_impossible(self):
        for bad in (-80.0, math.nan, math.inf):
            for text in (
                outputs.dump(outputs.iperf3_tcp(bad)),
                outputs.IPERF3_TCP.replace('80.0', str(bad)),
                outputs.IPERF2_TCP.replace('80.0', str(bad)),
                outputs.PING.replace('0.250', str(bad)),
            ):
                self.refused('impossible', text)

    def test_nothing_received_is_not_a_zero(self):
        self.refused('nothing', outputs.dump(outputs.iperf3_tcp(0)))
        self.refused('nothing', outputs.dump(outputs.iperf3_udp(lost=1000)))
        self.refused('no reply', outputs.PING.replace('3 rec', '0 rec'))

    def test_udp_without_the_servers_report_is_refused(self):
        self.refused('not what was', without_last_line(outputs.IPERF2_UDP))

    def test_two_runs_in_one_file_are_refused(self):
        for text in (
            *(outputs.IPERF2_TCP, outputs.IPERF2_PARALLEL, outputs.IPERF2_UDP),
            *(outputs.IPERF2_CSV, outputs.PING, outputs.WINDOWS_PING),
        ):
            self.refused('more than one run', text + text)

    def test_runs_of_two_tools_in_one_file_are_refused(self):
        for pair in itertools.permutations(
            (
                *(outputs.dump(outputs.iperf3_tcp()), outputs.IPERF3_TCP),
                *(outputs.IPERF2_TCP, outputs.NETPERF_TCP, outputs.PING),
            ),
            2,
        ):
            self.refused('more than one run', ''.join(pair))

    def test_undated_csv_runs_are_not_added_up(self):
        text = without_last_line(outputs.IPERF2_CSV_PARALLEL)
        self.refused('more than one run', text.replace('2013', '1970'))

    def test_a_run_before_a_parallel_one_is_not_added_to_it(self):
        heading, parallel = outputs.IPERF2_PARALLEL.split('\n', 1)
        earlier = '\n'.join(parallel.splitlines()[0:3:2]).replace('3]', '2]')
        self.refused('more than one run', f'{heading}\n{earlier}\n{parallel}')

    def test_full_duplex_csv_is_refused(self):
        row = outputs.IPERF2_CSV.splitlines(keepends=True)[-1]
        back = row.replace('40000,192.0.2.2,5001', '5001,192.0.2.2,40000')
        self.refused('bidirectional', row + back)

    def test_a_test_of_latency_is_no_bandwidth(self):
        self.refused('latency', f'Bounce-back test\n{outputs.IPERF2_TCP}')
        self.refused(
            'not TCP REQUEST/RESPONSE',
            outputs.NETPERF_TCP.replace('STREAM', 'REQUEST/RESPONSE'),
        )

    def test_a_ping_that_windows_rounds_to_zero_has_no_figure(self):
        text = re.sub(r'= \d+ms', '= 0ms', outputs.WINDOWS_PING)
        self.refused('under 1 ms', text)

    def test_a_later_csv_run_is_not_taken_for_a_parallel_stream(self):
        text = outputs.IPERF2_CSV_PARALLEL.replace('120002', '115000', 1)
        self.refused('more than one run', text)

    def test_iperf2_in_both_directions_is_refused(self):
        text = outputs.IPERF2_PARALLEL.replace(
            'port 5001 connected with 192.0.2.1 port 40001',
            'port 40001 connected with 192.0.2.1 port 5001',
        )
        self.refused('bidirectional', text)

    @seeded
    @hypothesis.given(st.sampled_from(list(GOOD)), st.data())
    def test_damage_gives_a_figure_or_a_cause_but_no_crash(self, text, data):
        start = data.draw(st.integers(0, len(text)))
        end = start + data.draw(st.sampled_from([0, 1, 5, 80, len(text)]))
        junk = data.draw(st.text('0123456789-.,/"{}[]\n\0e ', max_size=4))
        with contextlib.suppress(reading.MeasurementError):
            for found in saved.readings(text[:start] + junk + text[end:]):
                self.assertTrue(0 < found.value < math.inf)


class TestFiles(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.path = pathlib.Path(self.useFixture(fixtures.TempDir()).path, 'f')

    def refused(self, cause):
        error = self.assertRaises(
            saved.BadFilesError, saved.import_files, [str(self.path)]
        )
        self.assertIn(f'{self.path}: {cause}', str(error))

    def test_the_encoding_and_the_line_ends_change_nothing(self):
        for encoding, newline in (
            ('utf-8-sig', '\r\n'),
            ('utf-16', '\r\n'),
            ('cp1252', '\r'),
        ):
            for text, (_, value) in GOOD.items():
                self.path.write_text(f'Débit\n{text}', encoding, None, newline)
                series = saved.import_files([str(self.path)]).series[0]
                self.assertEqual(value, series.samples[0].value)

    def test_a_file_named_twice_counts_once(self):
        self.path.write_text(outputs.PING)
        result = saved.import_files([str(self.path)] * 2)
        self.assertEqual([1, 1], [len(s.samples) for s in result.series])

    def test_a_missing_empty_or_binary_file_is_named(self):
        self.refused('No such file')
        self.path.touch()
        self.refused('empty')
        self.path.write_bytes(bytes(range(256)))
        self.refused('not the output of')

    def test_the_encoding_is_named_where_it_may_be_the_cause(self):
        unknown = 'not the output of iperf3, iperf 2, netperf, ping or Rally'
        self.path.write_text(outputs.PING[::-1] + 'Débit', 'utf-16')
        self.refused(f'{unknown}, or its encoding')

    def test_a_file_over_the_limit_is_refused(self):
        with self.path.open('wb') as stream:
            stream.truncate(saved.MAX_MIB * 2**20 + 1)
        self.refused('over the limit of 32 MiB')
