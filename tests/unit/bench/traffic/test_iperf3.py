# SPDX-License-Identifier: Apache-2.0
"""What iperf3's releases and options do to its output."""

import json
import re

import testtools

from os_vif_internalport.bench.traffic import iperf3_json
from os_vif_internalport.bench.traffic import reading
from os_vif_internalport.bench.traffic import saved
from tests.unit.bench.traffic import outputs

OMITTED = '[  5] 0.00-1.00 sec 15.6 KBytes 128 Kbits/sec 500 (omitted)\n'
SERVER = outputs.IPERF3_UDP.replace(
    'Connecting to host', 'Accepted connection from'
)
# Up to 3.1, one row stands for both ends.
OLD_CLIENT = re.sub('.*sender\n| receiver', '', outputs.IPERF3_UDP)
OLD_SERVER = re.sub('.*sender\n| receiver', '', SERVER).replace(
    '25.0 KBytes 102 Kbits', '0.00 Bytes 0.00 bits'
)


def figures(text):
    return [(r.measure.name, round(r.value)) for r in saved.readings(text)]


def omitting(text):
    return text.replace('\n', f'\n{OMITTED}', 1)


def old_udp():
    """Return a client's JSON, as before 3.11."""
    run = outputs.iperf3_udp()
    del run['end']['sum_received']
    return run | {'intervals': []}


def served(run):
    run['start']['accepted_connection'] = {'host': '192.0.2.1'}
    return run


class TestCase(testtools.TestCase):
    def refused(self, cause, text):
        error = self.assertRaises(reading.MeasurementError, figures, text)
        self.assertIn(cause, str(error))


class TestUdp(TestCase):
    def test_a_clients_wrong_count_of_the_lost_gives_way_to_the_bytes(self):
        for counts in '0/1000 (0%)', '0/0 (-nan%)', 'Unknown/0':
            text = outputs.IPERF3_UDP.replace('200/1000 (20%)', counts)
            self.assertEqual([('udp', 401)], figures(text))

    def test_what_was_lost_while_omitting_does_not_count(self):
        for lost in '700/1000 (70%)', '1500/1000 (1.5e+02%)':
            text = outputs.IPERF3_UDP.replace('200/1000 (20%)', lost)
            self.assertEqual([('udp', 401)], figures(omitting(text)))
        run = outputs.iperf3_udp() | {'intervals': []}
        run['start']['test_start']['omit'] = 2
        run['end']['sum'] |= {'lost_packets': 1500, 'lost_percent': 150}
        run['end']['sum_sent'] = {'bytes': 32_000}
        self.assertEqual([('udp', 400)], figures(outputs.dump(run)))
        course = iperf3_json.course(outputs.dump(run))
        self.assertAlmostEqual(20, course.loss_percent)

    def test_both_ends_of_3_1_are_read_unless_the_client_omits(self):
        for text in OLD_CLIENT, OLD_SERVER, omitting(OLD_SERVER):
            self.assertEqual([('udp', 400)], figures(text))
        self.refused('other end', omitting(OLD_CLIENT))

    def test_old_json_knows_what_arrived_only_at_the_receiver(self):
        self.refused('other end', outputs.dump(old_udp()))
        reverse = old_udp()
        reverse['start']['test_start']['reverse'] = 1
        for run in (
            reverse,
            served(old_udp()),
            old_udp() | {'server_output_json': served(old_udp())},
            old_udp() | {'server_output_text': SERVER},
        ):
            self.assertEqual([('udp', 400)], figures(outputs.dump(run)))
            course = iperf3_json.course(outputs.dump(run))
            self.assertAlmostEqual(20, course.loss_percent)

    def test_a_counter_that_stuck_is_no_count(self):
        self.refused('counter', SERVER.replace('/1000', f'/{2**31 - 1}'))


class TestJson(TestCase):
    def test_nan_in_a_field_that_is_not_needed_does_no_harm(self):
        run = outputs.iperf3_udp()
        run['end']['cpu_utilization_percent'] = {'remote_total': 'BAD'}
        run['end']['sum']['lost_percent'] = 'BAD'
        for bad in 'nan', '-nan', 'inf', 'null':
            text = outputs.dump(run).replace('"BAD"', bad)
            self.assertEqual([('udp', 400)], figures(text))

    def test_both_directions_are_read_even_under_the_same_keys(self):
        run = outputs.iperf3_tcp(80)
        back = outputs.iperf3_tcp(30)['end']
        run['end'] |= {f'{key}_bidir_reverse': back[key] for key in back}
        text = outputs.dump(run)
        for each in text, text.replace('_bidir_reverse', ''):
            self.assertEqual(
                [('tcp-upload', 80), ('tcp-download', 30)], figures(each)
            )
        self.assertEqual(
            [('tcp-upload', 80)], figures(outputs.dump(served(run)))
        )

    def test_a_stream_that_failed_or_stopped_has_no_figure(self):
        start, end = outputs.iperf3_tcp().values()
        self.refused('cut off', outputs.as_stream({'start': start}))
        failed = {'start': start, 'error': 'the server has gone', 'end': end}
        self.refused('has gone', outputs.as_stream(failed))

    def test_a_stream_and_its_full_output_are_one_run(self):
        run = outputs.iperf3_tcp()
        text = outputs.as_stream(run) + outputs.dump(run)
        self.assertEqual([('tcp', 80)], figures(text))

    def test_omitted_time_does_not_halve_the_first_interval(self):
        first = {'start': 1, 'end': 1, 'seconds': 2, 'bytes': 10**7}
        run = outputs.iperf3_tcp(omit=1)
        run['intervals'] = [{'sum': first | {'bits_per_second': 4e7}}]
        [point] = iperf3_json.course(outputs.dump(run)).rates
        self.assertEqual(80, point.value)

    def test_other_json_is_not_blamed_on_iperf3(self):
        self.refused('not that of iperf3 or of Rally', '{"other": 1}')


class TestLogs(TestCase):
    def test_each_run_of_a_log_is_read(self):
        runs = [outputs.iperf3_tcp(rate) for rate in (80, 70)]
        for text in (
            ''.join(map(outputs.dump, runs)),
            ''.join(map(json.dumps, runs)),
            ''.join(map(outputs.as_stream, runs)),
            outputs.IPERF3_TCP + outputs.IPERF3_TCP.replace('80.0', '70.0'),
        ):
            self.assertEqual([('tcp', 80), ('tcp', 70)], figures(text))

    def test_a_failed_run_in_a_log_is_not_passed_over(self):
        good = outputs.iperf3_tcp()
        refused = {'start': {}, 'error': 'Connection refused'}
        self.refused(
            'run 2 of 3', ''.join(map(outputs.dump, (good, refused, good)))
        )
        cut = outputs.IPERF3_TCP.partition('- - -')[0]
        self.refused('run 1 of 2: cut off', cut + outputs.IPERF3_TCP)

    def test_a_server_may_log_callers_that_began_no_test(self):
        scan = {'start': {}, 'error': 'unable to receive cookie'}
        log = (scan, served(outputs.iperf3_tcp()), scan)
        self.assertEqual(
            [('tcp', 80)], figures(''.join(map(outputs.dump, log)))
        )
