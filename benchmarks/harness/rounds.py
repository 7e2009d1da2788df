# SPDX-License-Identifier: Apache-2.0
"""Paired, shuffled rounds between cases, and the ratios that they give."""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Sequence
from concurrent import futures
import multiprocessing
import random
from typing import TypeVar

from benchmarks.harness import figures
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics

# A ratio is the same whatever the measure.
_CELL = model.Cell('case', '', model.TCP)

_Case = TypeVar('_Case')
_T = TypeVar('_T')


class Worker(futures.ProcessPoolExecutor):
    """A case's own process, for its network namespace and its globals."""

    def __init__(self, set_up: Callable[..., object], *args: object) -> None:
        super().__init__(1, multiprocessing.get_context('fork'), set_up, args)
        # Or its set-up would run beside another case's measurement.
        self.call(int)

    def call(self, function: Callable[..., _T], *args: object) -> _T:
        return self.submit(function, *args).result()


def paired(
    cases: Collection[_Case],
    take: Callable[[_Case, int], _T],
    count: int,
    seed: int | None = 1,
) -> dict[_Case, list[_T]]:
    """Take a sample of each case in each round. Rounds count from 1."""
    samples = {case: [] for case in cases}
    order = random.Random(seed)
    for number in range(1, count + 1):
        for case in order.sample([*cases], len(cases)):
            samples[case].append(take(case, number))
    return samples


def ratio(
    name: str,
    samples: Sequence[float],
    baseline: Sequence[float],
    bound: figures.Bound | None = None,
) -> figures.Figure:
    found = statistics.ratio(_series(samples), _series(baseline))
    return figures.of_ratio(name, found, bound)


def _series(values: Sequence[float]) -> model.Series:
    samples = (model.Sample(*each) for each in enumerate(values, 1))
    return model.Series(_CELL, tuple(samples))
