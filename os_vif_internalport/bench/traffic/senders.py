# SPDX-License-Identifier: Apache-2.0
"""Sends traffic, and measures it. To add a measure, add it to MEASURES."""

from collections.abc import Iterator
from collections.abc import Sequence
from concurrent import futures
import contextlib
import itertools
import json
import pathlib
import socket
import statistics
import sys
import time
import uuid

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import flows
from os_vif_internalport.bench.traffic import iperf3_json
from os_vif_internalport.bench.traffic import ping
from os_vif_internalport.bench.traffic import reading

#: Servers listen on these in turn, so that one left behind is in no one's way.
PORTS = range(5201, 5701)

_ports = itertools.cycle(PORTS)
# Generous, because an emulated machine's clock races while it awaits I/O.
_GRACE_S = 60
_MAX_PRINTED = 100_000


def send(
    load: flows.Load, pairs: Sequence[endpoint.Pair]
) -> tuple[flows.Figures, ...]:
    """Run every flow of every pair at once. Return each pair's figures.

    :raises reading.MeasurementError: naming the cause.
    """
    senders = [
        [SENDERS[flow.sender](load, flow, pair) for flow in load.flows]
        for pair in pairs
    ]
    try:
        # The pool is left last: once the servers are gone, clients soon end.
        with futures.ThreadPoolExecutor(sum(map(len, senders))) as pool:
            return _send(senders, pool)
    except endpoint.EndpointError as error:
        raise reading.MeasurementError(str(error)) from error


def _send(
    senders: Sequence[Sequence['Sender']], pool: futures.Executor
) -> tuple[flows.Figures, ...]:
    with contextlib.ExitStack() as stack:
        for each in itertools.chain(*senders):
            stack.enter_context(each.ready())
        jobs = [[pool.submit(each.send) for each in own] for own in senders]
        return tuple(
            {stat: x for job in own for stat, x in job.result().items()}
            for own in jobs
        )


class Sender:
    """One flow of one pair."""

    def __init__(
        self, load: flows.Load, flow: flows.Flow, pair: endpoint.Pair
    ) -> None:
        self.load, self.flow, self.client = load, flow, pair.client
        self.server = None if load.host else pair.server
        self.address = load.host or pair.address
        self.port = next(_ports) if self.server else PORTS[0]

    def ready(self) -> contextlib.AbstractContextManager[None]:
        """Prepare, before any pair sends. It is left after all have."""
        return contextlib.nullcontext()

    def send(self) -> flows.Figures:
        """Return the figures of the flow's ``stat`` and ``sides``."""
        raise NotImplementedError

    @contextlib.contextmanager
    def serving(self, argv: Sequence[str], sign: str) -> Iterator[None]:
        """Run a server, which prints ``sign`` once it listens."""
        with contextlib.ExitStack() as stack:
            if self.server:
                listener = stack.enter_context(self.server.start(argv))
                listener.wait_for(sign, _GRACE_S)
            yield

    def output(self, *argv: str) -> str:
        """Run a client, which must exit with 0."""
        done = self.client.run(argv, self.load.seconds + _GRACE_S)
        _check(done.status, done.output, self.flow.measure.name)
        return done.output


def _check(status: int, output: str, name: str) -> None:
    if status:
        raise reading.MeasurementError(
            f'the {name} test exited with {status}: {output.strip()[-300:]}'
        )


class _Iperf3(Sender):
    def ready(self) -> contextlib.AbstractContextManager[None]:
        # No --bind: a server behind a floating IP does not hold its address.
        serve = ('--server', '--one-off', '--forceflush', '--interval=0')
        argv = ('iperf3', f'--port={self.port}', *serve)
        return self.serving(argv, 'Server listening')

    def send(self) -> flows.Figures:
        # Its exit status says little: a failure is named in the JSON.
        done = self.client.run(self._command(), self.load.seconds + _GRACE_S)
        received = iperf3_json.parse(done.output).value
        course = iperf3_json.course(done.output)
        sent = self._traced(course.rates)
        # Only the client has intervals. In TCP, what it sends also arrives.
        trace = () if '--udp' in self.flow.arguments else sent.trace
        figures = {
            self.flow.stat.removesuffix('_received'): sent,
            self.flow.stat: flows.Figure(received, trace),
            'loss': flows.Figure(course.loss_percent),
            'jitter': flows.Figure(course.jitter_ms),
        }
        if 'retransmits' in self.flow.sides:
            figures['retransmits'] = self._traced(course.retransmits)
        return figures

    def _command(self) -> Sequence[str]:
        options = self.flow.arguments
        # Where both ends share a CPU, an unthrottled sender of equal priority
        # overruns the receiver's buffer in each time slice, and how much it
        # loses is up to the scheduler. A sender that yields lets the receiver
        # keep up, so the rate follows what a delivered packet costs.
        yields = '--udp' in options and '--reverse' not in options
        sizes = ('--bytes', '--blockcount')
        is_sized = any(each.startswith(sizes) for each in options)
        return (
            *(('nice', '-n', '10') if yields else ()),
            *('iperf3', f'--port={self.port}', f'--client={self.address}'),
            *(() if is_sized else (f'--time={self.load.seconds}',)),
            *('--json', f'--interval={self.load.interval_s:g}'),
            # Before 3.11, only the server knows what UDP arrived.
            *['--get-server-output'] * yields,
            *('--connect-timeout=10000', *options),
        )

    def _traced(self, trace: tuple[model.Point, ...]) -> flows.Figure:
        if not trace:
            raise reading.MeasurementError('iperf3 gave no intervals')
        mean = statistics.fmean(point.value for point in trace)
        return flows.Figure(mean, trace if self.load.interval_s else ())


class _Ping(Sender):
    @contextlib.contextmanager
    def ready(self) -> Iterator[None]:
        # ARP and the switch's first flows would swamp a mean.
        ping.parse(self._ping(2, 50))
        yield

    def send(self) -> flows.Figures:
        # Beside a load, as in Flent. More would be a load of its own.
        rate = 5 if len(self.load.flows) > 1 else 50
        output = self._ping(self.load.seconds * rate, rate)
        mean, replies = ping.parse(output).value, dict(ping.replies(output))
        step_s = self.load.interval_s
        intervals: dict[int, list[float]] = {}
        for number, ms in replies.items() if step_s else ():
            intervals.setdefault(int(number / rate / step_s), []).append(ms)
        trace = tuple(
            model.Point((index + 1) * step_s, statistics.fmean(times))
            for index, times in sorted(intervals.items())
        )
        return {
            self.flow.stat: flows.Figure(mean, trace, (*replies.values(),)),
            'ping_loss': flows.Figure(ping.loss_percent(output)),
        }

    def _ping(self, count: int, per_second: int) -> str:
        argv = ('ping', '-n', '-W', '5', '-i', f'{1 / per_second:g}')
        done = self.client.run(
            (*argv, *self.flow.arguments, '-c', str(count), self.address),
            2 * count / per_second + _GRACE_S,
        )
        if not ping.recognises(done.output):
            raise reading.MeasurementError(
                f'ping exited {done.status}: {done.output.strip()}'
            )
        return done.output


class _Shell(Sender):
    # An endpoint gives one text. This ends stdout, then stderr, with a mark.
    _APART = """
{ errors=$("$@" 2>&1 >&3 3>&-; status=$?; printf %s "$0"; exit $status); } 3>&1
status=$?
printf %s "$0$errors"
exit $status
"""

    def send(self) -> flows.Figures:
        mark, start = uuid.uuid4().hex, time.monotonic()
        argv = ('bash', '-c', self._APART, mark, *self.flow.arguments)
        done = self.client.run(argv, self.load.seconds + _GRACE_S)
        duration_s = time.monotonic() - start
        _check(done.status, done.output.replace(mark, ''), 'shell')
        printed = (text[:_MAX_PRINTED] for text in done.output.split(mark)[:2])
        return {self.flow.stat: flows.Figure(duration_s, printed=(*printed,))}


class _Transactions(Sender):
    def ready(self) -> contextlib.AbstractContextManager[None]:
        return self.serving(self._command(), 'listening')

    def send(self) -> flows.Figures:
        output = self.output(*self._command(), str(self.load.seconds))
        found, _ = json.JSONDecoder().raw_decode(output)
        if not found['answered']:
            raise reading.MeasurementError('no request was answered')
        tenths, step = found['per_tenth'], round(10 * self.load.interval_s)
        trace = tuple(
            model.Point(end / 10, 10 * sum(tenths[end - step : end]) / step)
            for end in (range(step, len(tenths) + 1, step) if step else ())
        )
        return {
            self.flow.stat: flows.Figure(
                found['answered'] / found['seconds'], trace
            ),
            'round_trip': flows.Figure(
                found['mean_ms'], singles=(*found['round_trips_ms'],)
            ),
        }

    def _command(self) -> Sequence[str]:
        text = pathlib.Path(__file__).with_name('transactions.py').read_text()
        to = (self.flow.measure.name, self.address, str(self.port))
        return ('python3', '-SIc', text, *to)


class _Connections(Sender):
    """Both ends run this interpreter, so they must be on this machine."""

    # The module "socket" would add as much time again as the kernel takes.
    _SERVER = """
import _socket, os, sys
server = _socket.socket(int(sys.argv[2]))
server.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
server.bind(('', int(sys.argv[1])))
server.listen(1024)
print('listening', flush=True)
while True:
    os.close(server._accept()[0])
"""
    # Closing with a reset leaves no socket waiting: ports do not run out.
    _CLIENT = """
import _socket, _struct, sys, time
target, seconds = (sys.argv[1], int(sys.argv[2])), int(sys.argv[3])
family = int(sys.argv[4])
reset = _struct.pack('ii', 1, 0)
count, start = 0, time.monotonic()
while (elapsed := time.monotonic() - start) < seconds:
    client = _socket.socket(family)
    client.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, reset)
    client.connect(target)
    client.recv(1)
    client.close()
    count += 1
print(count / elapsed)
"""

    @property
    def _family(self) -> str:
        return (
            f'{socket.AF_INET6 if ":" in self.address else socket.AF_INET:d}'
        )

    def ready(self) -> contextlib.AbstractContextManager[None]:
        argv = (sys.executable, '-SIc', self._SERVER, str(self.port))
        return self.serving((*argv, self._family), 'listening')

    def send(self) -> flows.Figures:
        to = (
            self.address,
            str(self.port),
            str(self.load.seconds),
            self._family,
        )
        rate = self.output(sys.executable, '-SIc', self._CLIENT, *to)
        return {self.flow.stat: flows.Figure(float(rate))}


SENDERS: dict[str, type[Sender]] = {
    'iperf3': _Iperf3,
    'ping': _Ping,
    'shell': _Shell,
    'connections': _Connections,
    'transactions': _Transactions,
}


def iperf3(*arguments: str) -> flows.Flow:
    """Return the flow of Shaker's class of that name."""
    if '--udp' in arguments:
        stat, measure, sides = 'packets', model.UDP, ['loss', 'jitter']
    else:
        stat, measure = 'bandwidth', model.TCP
        sides = [] if '--reverse' in arguments else ['retransmits']
    return flows.Flow(
        'iperf3', f'{stat}_received', measure, arguments, (stat, *sides)
    )


def _transactions(name: str) -> flows.Flow:
    measure = model.Measure(name, 'transactions/s', higher_is_better=True)
    return flows.Flow(
        'transactions', 'transactions', measure, sides=('round_trip',)
    )


#: What "fabrics --measures" and the Tempest plugin choose from.
MEASURES = {
    flow.measure.name: flow
    for flow in (
        iperf3(),
        iperf3('--udp', '--bitrate=0', '--length=32'),
        flows.Flow('ping', 'ping_icmp', model.PING, sides=('ping_loss',)),
        flows.Flow('connections', 'connections', model.CONNECTIONS),
        _transactions('tcp-rr'),
        _transactions('udp-rr'),
        _transactions('tcp-crr'),
    )
}
