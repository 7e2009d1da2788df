# SPDX-License-Identifier: Apache-2.0
"""Runs a scenario's flows, and reads their figures interval by interval."""

from collections.abc import Iterator
from collections.abc import Sequence
from concurrent import futures
import contextlib
import dataclasses
import itertools
import statistics
import time

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import iperf3_json
from os_vif_internalport.bench.traffic import ping
from os_vif_internalport.bench.traffic import probe
from os_vif_internalport.bench.traffic import reading

# Beside a load, as in Flent. More would be a load of its own.
_LOADED_PINGS_PER_SECOND = 5


@dataclasses.dataclass(frozen=True)
class Figure:
    """One stat of one pair in one run, with its intervals if it has any."""

    stat: str
    value: float
    trace: tuple[model.Point, ...] = ()
    #: The least and the greatest, where the intervals' means would hide them.
    extremes: tuple[float, ...] = ()


def run(
    test: study.Test, pairs: Sequence[testbed.Pair], ports: Iterator[int]
) -> list[tuple[Figure, ...]]:
    """Run every flow of every pair at once. Return each pair's figures."""
    try:
        with contextlib.ExitStack() as stack:
            # Left last: once the servers are gone, the clients soon end.
            pool = stack.enter_context(
                futures.ThreadPoolExecutor(len(pairs) * len(test.flows))
            )
            runs = [
                [_Run(test, flow, pair, next(ports)) for flow in test.flows]
                for pair in pairs
            ]
            for each in itertools.chain(*runs):
                each.prepare(stack)
            jobs = [[pool.submit(each.go) for each in own] for own in runs]
            return [
                tuple(figure for job in own for figure in job.result())
                for own in jobs
            ]
    except endpoint.EndpointError as error:
        raise reading.MeasurementError(str(error)) from error


class _Run:
    def __init__(
        self, test: study.Test, flow: study.Flow, pair: testbed.Pair, port: int
    ) -> None:
        self._test, self._flow, self._client = test, flow, pair.client
        self._server = None if test.host else pair.server
        self._address = test.host or pair.address
        self._port = port if self._server else probe.PORT

    def prepare(self, stack: contextlib.ExitStack) -> None:
        if self._flow.kind == 'ping':
            probe.warm_up(self._client, self._address)
        elif self._server and self._flow.kind != 'shell':
            stack.enter_context(probe.listening(self._server, self._port))

    def go(self) -> list[Figure]:
        kind = self._flow.kind
        return {'ping': self._ping, 'shell': self._shell}.get(
            kind, self._iperf3
        )()

    def _iperf3(self) -> list[Figure]:
        flow, test = self._flow, self._test
        output = probe.iperf3(
            self._client,
            self._address,
            self._port,
            test.seconds,
            (f'--interval={test.interval_s:g}', *flow.arguments),
        )
        received = iperf3_json.parse(output).value
        course = iperf3_json.course(output)
        figures = [_traced(flow.stat, course.rates)]
        if flow.kind == 'udp':
            return [
                *figures,
                Figure(f'{flow.stat}_received', received),
                Figure('loss', course.loss_percent),
                Figure('jitter', course.jitter_ms),
            ]
        if flow.has_retransmits:
            figures += [_traced('retransmits', course.retransmits)]
        return [*figures, Figure(f'{flow.stat}_received', received)]

    def _ping(self) -> list[Figure]:
        test = self._test
        is_loaded = len(test.flows) > 1
        rate = (
            _LOADED_PINGS_PER_SECOND if is_loaded else probe.PINGS_PER_SECOND
        )
        count = test.seconds * rate
        output = probe.pings(self._client, self._address, count, rate)
        mean = ping.parse(output).value
        intervals: dict[int, list[float]] = {}
        replies = dict(ping.replies(output))
        for number, ms in replies.items():
            index = int(number / rate / test.interval_s)
            intervals.setdefault(index, []).append(ms)
        trace = tuple(
            model.Point((index + 1) * test.interval_s, statistics.fmean(times))
            for index, times in sorted(intervals.items())
        )
        times = sorted(replies.values())
        return [
            Figure(self._flow.stat, mean, trace, (*times[:1], *times[-1:])),
            Figure('ping_loss', ping.loss_percent(output)),
        ]

    def _shell(self) -> list[Figure]:
        start = time.monotonic()
        done = self._client.run(
            self._flow.arguments, self._test.seconds + probe.GRACE_S
        )
        if done.status:
            raise reading.MeasurementError(
                f'the shell test exited with {done.status}: '
                f'{done.output.strip()[-300:]}'
            )
        return [Figure(self._flow.stat, time.monotonic() - start)]


def _traced(stat: str, trace: tuple[model.Point, ...]) -> Figure:
    if not trace:
        raise reading.MeasurementError(f'iperf3 gave no intervals of {stat}')
    return Figure(stat, statistics.fmean(p.value for p in trace), trace)
