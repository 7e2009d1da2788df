# SPDX-License-Identifier: Apache-2.0
"""The half of the benchmark that stays outside the lab."""

from collections.abc import Generator
from collections.abc import Sequence
import contextlib
import subprocess
import sys

from os_vif_internalport.bench.lab import plan
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import launcher
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics

_WORKER = 'os_vif_internalport.bench.lab.worker'
# It travels as one argument, quoted twice, and Linux allows 128 KiB.
_MAX_PLAN_BYTES = 60_000


def run(work: plan.Plan | plan.StudyPlan) -> Generator[plan.Event, None, None]:
    """Carry out a plan in the lab, and yield its events as they happen."""
    programs.require('ethtool', 'iperf3', 'ovs-vswitchd', 'ping')
    lab = launcher.Lab(
        launcher.Datapath(work.datapath),
        launcher.Clock(work.clock),
        has_vms=work.guests == 'qemu',
    )
    encoded = work.encode()
    if len(encoded) > _MAX_PLAN_BYTES:
        raise errors.LabError(
            f'the plan takes {len(encoded):,} bytes, and the lab takes '
            f'{_MAX_PLAN_BYTES:,}: split the scenario'
        )
    # Neutron's dependencies warn of much that a user cannot act on.
    command = [sys.executable, '-Wignore', '-m', _WORKER]
    command += [type(work).__name__, encoded]
    with lab.start(command, stdout=subprocess.PIPE) as worker:
        for line in worker.stdout or ():
            event = plan.Event.decode(line)
            if event.failure is not None:
                raise errors.LabError(event.failure)
            yield event
        if status := worker.wait():
            raise errors.LabError(f'the lab ended with status {status}')


def _describe(name: str) -> model.Case:
    kind, count = name.split('+')
    settings = model.Setting('kind', kind), model.Setting('neighbours', count)
    return model.Case(name, settings)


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
        title='Fabrics',
        cases=tuple(_describe(name) for name in work.cases if '+' in name),
    )
