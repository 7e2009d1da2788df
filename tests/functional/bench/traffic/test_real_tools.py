# SPDX-License-Identifier: Apache-2.0

"""The real iperf3, iperf 2 and ping, in a network namespace of their own."""

import contextlib
import json
import operator
import pathlib

import fixtures
import testtools

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import flows
from os_vif_internalport.bench.traffic import local
from os_vif_internalport.bench.traffic import reading
from os_vif_internalport.bench.traffic import saved
from os_vif_internalport.bench.traffic import senders

TIMEOUT_S = 120


class LoopbackTestCase(testtools.TestCase):
    def setUp(self):
        super().setUp()
        pid = pathlib.Path(self.useFixture(fixtures.TempDir()).path, 'pid')
        hold = 'ip link set lo up && echo $$ >"$0" && echo held && exec "$@"'
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.stack.enter_context(
            local.LocalEndpoint().start(
                [
                    'unshare',
                    '--net',
                    'sh',
                    '-c',
                    hold,
                    str(pid),
                    'sleep',
                    '600',
                ]
            )
        ).wait_for('held', TIMEOUT_S)
        enter = ('nsenter', '--net', '--target', pid.read_text().strip())
        self.end = local.LocalEndpoint(enter)

    def run_tool(self, command):
        return self.end.run(command.split(), TIMEOUT_S).output

    def refused(self, cause, call, *args):
        error = self.assertRaises(reading.MeasurementError, call, *args)
        self.assertIn(cause, str(error))


def measured(kind, client, server, seconds, address='127.0.0.1'):
    flow = senders.MEASURES[kind.name]
    load = flows.Load(flows=(flow,), seconds=seconds)
    pair = endpoint.Pair(client, server, address)
    return senders.send(load, [pair])[0][flow.stat].value


class TestSenders(LoopbackTestCase):
    def test_each_measure_gives_a_figure_one_after_another(self):
        for kind in model.MEASURES:
            self.assertGreater(measured(kind, self.end, self.end, 1), 0)

    def test_an_unreachable_server_is_an_error(self):
        for kind in model.MEASURES:
            self.refused(
                'unreachable',
                measured,
                kind,
                self.end,
                self.end,
                1,
                '192.0.2.1',
            )

    def test_a_port_in_use_is_an_error(self):
        self.stack.enter_context(
            self.end.start(['iperf3', '--server', '--forceflush'])
        ).wait_for('listening', TIMEOUT_S)
        self.patch(senders, '_ports', iter(senders.PORTS))
        self.refused('in use', measured, model.TCP, self.end, self.end, 1)

    def test_a_missing_tool_is_an_error(self):
        bare = local.LocalEndpoint(
            (*self.end.prefix, 'env', 'PATH=/nonexistent')
        )
        for kind in model.MEASURES:
            self.refused('No such file', measured, kind, bare, bare, 1)

    def sent(self, flow, address='127.0.0.1'):
        load = flows.Load(flows=(flow,), seconds=1, interval_s=0.5)
        pair = endpoint.Pair(self.end, self.end, address)
        return senders.send(load, [pair])[0]

    def counters(self):
        """Return the TCP connections opened and the datagrams received."""
        names = ('TcpActiveOpens', 'UdpInDatagrams', 'Udp6InDatagrams')
        said = self.run_tool(f'nstat -aszj {" ".join(names)}')
        opened, *datagrams = map(json.loads(said)['kernel'].get, names)
        return opened, sum(datagrams)

    def test_requests_and_responses_are_what_the_kernel_counts(self):
        for name, address, opens_each, datagrams_each in (
            ('tcp-rr', '127.0.0.1', 0, 0),
            ('udp-rr', '::1', 0, 2),
            ('tcp-crr', '127.0.0.1', 1, 0),
        ):
            before = self.counters()
            found = self.sent(senders.MEASURES[name], address)
            opened, datagrams = map(operator.sub, self.counters(), before)
            rate, trace = (
                found['transactions'].value,
                found['transactions'].trace,
            )
            # The last one ends after the second, and so is in no interval.
            count = 1 + round(sum(point.value for point in trace) / 2)
            self.assertEqual(opens_each * count or int('tcp' in name), opened)
            self.assertEqual(datagrams_each * count, datagrams)
            mean_ms = found['round_trip'].value
            self.assertAlmostEqual(1000, rate * mean_ms, delta=1)
            self.assertGreater(max(found['round_trip'].singles), mean_ms)

    def test_requests_that_are_all_lost_are_an_error(self):
        self.run_tool('iptables -A INPUT -p udp -j DROP')
        self.refused('no request', self.sent, senders.MEASURES['udp-rr'])

    def test_a_shell_test_has_its_two_outputs_apart(self):
        def run(script):
            argv = ('sh', '-c', script)
            return self.sent(flows.Flow('shell', 'it', model.PING, argv))['it']

        self.assertEqual(
            ('a\nc', 'b\n'), run('echo a; echo b >&2; printf c').printed
        )
        self.refused('exited with 3: why', run, 'echo why >&2; exit 3')

    def test_part_of_a_second_is_refused_before_iperf3_runs_for_ever(self):
        self.assertRaises(
            ValueError, measured, model.TCP, self.end, self.end, 0.5
        )


def only(text):
    [found] = saved.readings(text)
    return found


class TestSavedOutput(LoopbackTestCase):
    def iperf3(self, options):
        with self.end.start(['iperf3', '-s', '-1', '--forceflush']) as server:
            server.wait_for('listening', TIMEOUT_S)
            return self.run_tool(f'iperf3 -c 127.0.0.1 -t1 -b1M {options}')

    def iperf2(self, options, protocol=()):
        with self.end.start(['iperf', '-s', *protocol]) as server:
            server.wait_for('listening', TIMEOUT_S)
            return self.run_tool(f'iperf -c 127.0.0.1 -t2 -b1M {options}')

    def assert_reads(self, measure, text):
        self.assertEqual(measure, only(text).measure, text)

    def test_iperf3_tcp_is_read_in_every_form(self):
        for options in '-R', '-P2 -V', '-P2 -R -J':
            self.assert_reads(model.TCP, self.iperf3(options))

    def test_iperf3_udp_is_read_in_every_form(self):
        for options in '-R', '-P2', '-R -J', '-J --get-server-output':
            self.assert_reads(model.UDP, self.iperf3(f'-u -l100 {options}'))

    def test_the_client_and_the_server_agree(self):
        both = self.iperf3('-u -l100 -P2 --get-server-output')
        server = both.partition('Server output:')[2]
        ratio = only(both).value / only(server).value
        self.assertAlmostEqual(1, ratio, delta=0.01)

    def test_a_server_that_sent_has_no_figure(self):
        both = self.iperf3('-R --get-server-output')
        server = both.partition('Server output:')[2]
        self.refused('not what was received', saved.readings, server)

    def test_a_bidirectional_run_has_a_figure_each_way(self):
        for kind, options in ('tcp', '-P2'), ('udp', '-u -J'):
            found = saved.readings(self.iperf3(f'--bidir {options}'))
            self.assertEqual(
                [f'{kind}-upload', f'{kind}-download'],
                [each.measure.name for each in found],
            )

    def test_what_is_lost_while_omitting_does_not_count(self):
        # The first 500 datagrams are lost, well within the 2 s omitted.
        self.run_tool(
            'iptables -A INPUT -p udp -m length --length 128 '
            '-m quota --quota 64000 -j DROP'
        )
        both = self.iperf3('-u -l100 -b400K -O2 --get-server-output')
        self.assertIn(' 500 ', self.run_tool('iptables -nvxL INPUT'))
        server = both.partition('Server output:')[2]
        ratio = only(both).value / only(server).value
        self.assertAlmostEqual(1, ratio, delta=0.02)

    def test_a_refused_connection_is_named(self):
        for tool in 'iperf3', 'iperf3 -J', 'iperf':
            text = self.run_tool(f'{tool} -c 127.0.0.1 -t1')
            self.refused('refused', saved.readings, text)

    def test_iperf2_is_read_in_every_form(self):
        self.assert_reads(model.TCP, self.iperf2('-P2 -i1'))
        self.assert_reads(model.TCP, self.iperf2('-P2 -i1 -yC'))
        self.assert_reads(model.UDP, self.iperf2('-u -i1', protocol=['-u']))

    def test_both_pings_are_read(self):
        for tool in 'ping', 'busybox ping':
            text = self.run_tool(f'{tool} -c1 127.0.0.1')
            self.assert_reads(model.PING, text)
