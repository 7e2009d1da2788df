# SPDX-License-Identifier: Apache-2.0
"""Figures, their bounds, and the table that shows them."""

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Sequence
import dataclasses
import functools
import operator
import statistics

from os_vif_internalport.bench.results import model

_ROW = '{:60} {:>9} {:10} {:26} {:15} {}'


class CannotMeasureError(Exception):
    """What would be measured is not what the benchmark is about."""


@dataclasses.dataclass(frozen=True)
class Bound:
    words: str
    compare: Callable[[float, float], bool]
    limit: float

    def holds(self, value: float) -> bool:
        return self.compare(value, self.limit)

    def __str__(self) -> str:
        return f'{self.words} {_number(self.limit)}'


at_least = functools.partial(Bound, 'at least', operator.ge)
at_most = functools.partial(Bound, 'at most', operator.le)
under = functools.partial(Bound, 'under', operator.lt)


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = 'times'
    bound: Bound | None = None
    detail: str = ''


def median(
    name: str, samples: Sequence[float], unit: str, bound: Bound | None = None
) -> Figure:
    detail = f'range {_number(min(samples))} to {_number(max(samples))}'
    return Figure(name, statistics.median(samples), unit, bound, detail)


def of_ratio(
    name: str, ratio: model.Ratio, bound: Bound | None = None
) -> Figure:
    interval = f'{_number(ratio.low)} to {_number(ratio.high)}'
    detail = f'{ratio.confidence:.0%}: {interval}'
    return Figure(name, ratio.value, bound=bound, detail=detail)


def show(found: Iterable[Figure], *, judge: bool) -> bool:
    """Print each figure as it comes, and say whether all bounds hold."""
    _print('Figure', 'Value', 'Unit', 'Detail', 'Bound', '')
    all_hold = True
    for figure in found:
        verdict = ''
        if figure.bound and not judge:
            verdict = 'not judged'
        elif figure.bound:
            holds = figure.bound.holds(figure.value)
            verdict = 'ok' if holds else 'FAILED'
            all_hold &= holds
        _print(
            *(figure.name, _number(figure.value), figure.unit, figure.detail),
            *(str(figure.bound or ''), verdict),
        )
    return all_hold


def _print(*cells: str) -> None:
    print(_ROW.format(*cells).rstrip(), flush=True)


def _number(value: float) -> str:
    return f'{value:,.0f}' if abs(value) >= 1000 else f'{value:.4g}'
