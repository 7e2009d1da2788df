# SPDX-License-Identifier: Apache-2.0
"""The time and memory of ``internalport-bench report``, in all formats."""

import argparse
from collections.abc import Iterator
import os
import pathlib
import random
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import figures
from benchmarks.harness import rounds
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics
from os_vif_internalport.bench.results import store

ROUNDS = 50
CASES = 20
MAX_S, MAX_MB = 5, 300


def make(samples: int) -> model.Result:
    """Return a density study. A larger one has more tests, not more rounds."""
    chance = random.Random(0)
    tests = [
        [
            model.Series(
                model.Cell(f'case {case}', f'test {test}', model.TCP),
                tuple(
                    model.Sample(number, value, (model.Point(1, value),))
                    for number in range(1, ROUNDS + 1)
                    for value in [chance.gauss(1000 - 10 * case, 20)]
                ),
            )
            for case in range(CASES)
        ]
        for test in range(samples // ROUNDS // CASES)
    ]
    return model.Result(
        command='run',
        series=tuple(series for test in tests for series in test),
        ratios=tuple(
            statistics.ratio(series, first)
            for first, *others in tests
            for series in others
        ),
        cases=tuple(
            model.Case(f'case {n}', (model.Setting('neighbours', str(n)),))
            for n in range(CASES)
        ),
    )


def write(samples: int, folder: str) -> None:
    store.write(make(samples), pathlib.Path(folder))


def report(
    samples: int, time_bound: figures.Bound, memory_bound: figures.Bound
) -> tuple[figures.Figure, figures.Figure]:
    with tempfile.TemporaryDirectory() as folder:
        # Made by a child, or its memory would count as the command's.
        rounds.Worker(write, samples, folder).shutdown()
        module = 'os_vif_internalport.bench.cmd.main'
        start = time.monotonic()
        process = subprocess.Popen(
            [sys.executable, '-m', module, 'report', folder],
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, megabytes = time.monotonic() - start, usage.ru_maxrss / 976.6
    if status:
        raise figures.CannotMeasureError('the report failed')
    name = f'{samples:,} samples'
    cpu = f'{usage.ru_utime + usage.ru_stime:.1f} s of CPU'
    return (
        figures.Figure(name, seconds, 's', time_bound, cpu),
        figures.Figure(name, megabytes, 'MB', memory_bound),
    )


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    samples = 1000 if args.quick else 10_000
    usual = report(samples, figures.under(MAX_S), figures.under(MAX_MB))
    yield from usual
    linear = (figures.at_most(10 * each.value) for each in usual)
    yield from report(10 * samples, *linear)
