# SPDX-License-Identifier: Apache-2.0
"""The half of the benchmark that stays outside the lab."""

from collections.abc import Generator
from collections.abc import Sequence
import contextlib
import subprocess
import sys

from os_vif_internalport.bench.lab import errors
from os_vif_internalport.bench.lab import fabrics
from os_vif_internalport.bench.lab import launcher
from os_vif_internalport.bench.lab import plan
from os_vif_internalport.bench.lab import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics

_WORKER = 'os_vif_internalport.bench.lab.worker'


def run(work: plan.Plan) -> Generator[plan.Event, None, None]:
    """Carry out a plan in the lab, and yield its events as they happen."""
    programs.require('ethtool', 'iperf3', 'ovs-vswitchd', 'ping')
    lab = launcher.Lab(
        launcher.Datapath(work.datapath), launcher.Clock(work.clock)
    )
    # Neutron's dependencies warn of much that a user cannot act on.
    command = [sys.executable, '-Wignore', '-m', _WORKER, work.encode()]
    with lab.start(command, stdout=subprocess.PIPE) as worker:
        for line in worker.stdout or ():
            event = plan.Event.decode(line)
            if event.failure is not None:
                raise errors.LabError(event.failure)
            yield event
        if status := worker.wait():
            raise errors.LabError(f'the lab ended with status {status}')


def summarise(work: plan.Plan, events: Sequence[plan.Event]) -> model.Result:
    """Return the result of the events so far, however few."""
    samples: dict[model.Cell, tuple[model.Sample, ...]]
    samples = dict.fromkeys(work.cells, ())
    for event in events:
        if event.measured:
            samples[event.measured.cell] += event.measured.samples
    series = {
        cell: model.Series(cell, taken)
        for cell, taken in samples.items()
        if taken
    }
    ratios = []
    for cell in series:
        for name in fabrics.named(cell.case).baselines:
            baseline = series.get(model.Cell(name, cell.path, cell.measure))
            if baseline:
                # A run that was cut short may have too few rounds.
                with contextlib.suppress(statistics.NoRatioError):
                    ratios.append(statistics.ratio(series[cell], baseline))
    return model.Result(
        command='fabrics',
        partial=any(len(s) < work.method.rounds for s in samples.values()),
        method=work.method,
        host=next((event.host for event in events if event.host), None),
        series=tuple(series.values()),
        ratios=tuple(ratios),
    )
