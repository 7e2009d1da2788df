# SPDX-License-Identifier: Apache-2.0
"""Chooses what each of a result's charts shows."""

from collections.abc import Callable
from collections.abc import Hashable
from collections.abc import Iterable
from collections.abc import Sequence
import dataclasses
from typing import TypeVar

from os_vif_internalport.bench.report import drawing
from os_vif_internalport.bench.report import firewalls
from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.report import tables
from os_vif_internalport.bench.results import model

_OUTCOMES = {'better': '#00795c', 'worse': '#c23b00'}
_SAME = '#5b6470'

_ROUND_TRIP = model.Measure('round trip', 'ms', higher_is_better=False)

_T = TypeVar('_T')


def ratios(result: model.Result) -> list[drawing.Chart]:
    """Each case over its first baseline. The table has the other ones."""
    first = {ratio.cell: ratio for ratio in reversed(result.ratios)}
    charts = []
    for group in _grouped(reversed(first.values()), lambda r: _kind(r.cell)):
        rows = []
        for ratio in group:
            cell = ratio.cell
            colour = _OUTCOMES.get(notation.change_of(ratio).outcome, _SAME)
            crowd = f', {cell.concurrency} at once' * (cell.concurrency > 1)
            label = f'{cell.case}{crowd}\nover {ratio.baseline.case}'
            rows += [
                drawing.Row(label, ratio.value, ratio.low, ratio.high, colour)
            ]
        charts += drawing.forests(
            notation.caption(group[0].cell, group[0].cell.path), rows, 'ratio'
        )
    return charts


def changes(comparison: model.Comparison) -> list[drawing.Chart]:
    drawn = [change for change in tables.in_order(comparison) if change.ratio]
    return [
        chart
        for group in _grouped(drawn, lambda change: change.cell.measure)
        for chart in drawing.forests(
            notation.caption(group[0].cell, ''),
            [
                drawing.Row(
                    f'{c.cell.case}\n{notation.test(c.cell)}',
                    c.ratio,
                    c.low or c.ratio,
                    c.high or c.ratio,
                    _OUTCOMES.get(c.outcome, _SAME),
                )
                for c in group
                if c.ratio
            ],
            'new over old',
        )
    ]


def time_series(result: model.Result) -> list[drawing.Chart]:
    """The intervals of all rounds, end to end, or else a point a round."""
    charts, ports = [], firewalls.ports(result)
    found = [s for s in result.series if s.samples[0].trace] or [
        s for s in result.series if len(s.samples) > 1
    ]
    # Of the steps of a progression, the last.
    for group in _grouped(found, lambda series: _kind(series.cell)):
        most = max(series.cell.concurrency for series in group)
        group = [s for s in group if s.cell.concurrency == most]
        is_traced = group[0].samples[0].trace
        axis = 'seconds, the rounds end to end' if is_traced else 'round'
        lines = {series.cell.case: _course(series) for series in group}
        chart = drawing.curves(group[0].cell, axis, lines, notation.test)
        if len(lines) > drawing.MAX_LINES and ports:
            # The first lines would be those of the emptiest hosts.
            full = max(ports.values())
            lines = {c: lines[c] for c in lines if ports.get(c, full) == full}
            chart = drawing.curves(group[0].cell, axis, lines, notation.test)
            caption = f'{chart.caption}, without the emptier hosts'
            chart = dataclasses.replace(chart, caption=caption)
        charts += [chart]
    return charts


def latency(result: model.Result) -> list[drawing.Chart]:
    """Each percentile's round trip, on an axis that stretches the tail."""
    charts = []
    found = [s for s in result.series if len(s.distribution) > 2]
    for group in _grouped(found, lambda series: _kind(series.cell)):
        most = max(series.cell.concurrency for series in group)
        group = [s for s in group if s.cell.concurrency == most]
        lines = {
            series.cell.case: [
                (100 / (100 - each.percent), each.value)
                for each in series.distribution
                if each.percent < 100
            ]
            for series in group
        }
        cell = dataclasses.replace(group[0].cell, measure=_ROUND_TRIP)
        charts += [
            drawing.curves(cell, 'percentile', lines, notation.test, 'log')
        ]
    return charts


def progression(result: model.Result) -> list[drawing.Chart]:
    charts = []
    for group in _grouped(_headlines(result), lambda s: _kind(s.cell)):
        lines: dict[str, list[tuple[float, float]]] = {}
        for series in group:
            point = series.cell.concurrency, notation.median(series)
            lines.setdefault(series.cell.case, []).append(point)
        if any(len(line) > 1 for line in lines.values()):
            charts += [drawing.curves(group[0].cell, 'at once', lines)]
    return charts


def density(result: model.Result) -> list[drawing.Chart]:
    """Each figure against the neighbours, from the empty host on."""
    members = _density_lines(result.cases)
    charts = []
    for group in _grouped(
        _headlines(result), lambda s: (_kind(s.cell), s.cell.concurrency)
    ):
        medians = {
            series.cell.case: notation.median(series) for series in group
        }
        lines = {
            label: sorted((n, medians[c]) for c, n in cases if c in medians)
            for label, cases in members.items()
        }
        if lines := {k: line for k, line in lines.items() if len(line) > 1}:
            charts += [
                drawing.curves(
                    group[0].cell, 'neighbours', lines, notation.test, 'symlog'
                )
            ]
    return charts


def _density_lines(
    cases: Sequence[model.Case],
) -> dict[str, list[tuple[str, int]]]:
    settings = {c.name: {s.name: s.value for s in c.settings} for c in cases}
    empty: dict[Hashable, str] = {}
    crowded: dict[tuple[Hashable, str], list[tuple[str, int]]] = {}
    for name, own in settings.items():
        count = own.pop('neighbours', '')
        kind = own.pop('neighbours_kind', '')
        if count == '0':
            empty[tuple(own.items())] = name
        elif count.isdecimal():
            key = tuple(own.items()), kind
            crowded.setdefault(key, []).append((name, int(count)))
    lines = {}
    for (rest, kind), line in crowded.items():
        name, count_ = line[0]
        label = name.replace(f'{count_} {kind}', kind).removesuffix(
            f'+{count_}'
        )
        lines[label] = [(empty.get(rest, ''), 0), *line]
    return lines


def _headlines(result: model.Result) -> Sequence[model.Series]:
    """Leave out side figures, such as jitter, of which no ratio is given."""
    measures = {ratio.cell.measure for ratio in result.ratios}
    chosen = [s for s in result.series if s.cell.measure in measures]
    return chosen or result.series


def _grouped(
    items: Iterable[_T], key: Callable[[_T], Hashable]
) -> list[list[_T]]:
    groups: dict[Hashable, list[_T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _kind(cell: model.Cell) -> Hashable:
    return cell.path, cell.measure


def _course(series: model.Series) -> drawing.Line:
    line: list[tuple[float, float]] = []
    for sample in series.samples:
        start = line[-1][0] if line else 0
        points = [(start + p.time_s, p.value) for p in sample.trace]
        line += points or [(sample.round, sample.value)]
    return line
