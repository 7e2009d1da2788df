# SPDX-License-Identifier: Apache-2.0
"""A result's charts. Each is narrow enough for a phone."""

from collections.abc import Callable
from collections.abc import Hashable
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import functools
import io
import itertools
from typing import Any
from typing import TypeVar
import warnings

import matplotlib
from matplotlib import figure
from matplotlib import ticker

from os_vif_internalport.bench.report import firewalls
from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.report import tables
from os_vif_internalport.bench.results import model

MAX_LINES = 12
MAX_ROWS = 30

_WIDTH_IN = 4.6
_LABEL_CHARACTERS = 72
_STYLE: Any = {
    'axes.spines.right': False,
    'axes.spines.top': False,
    'font.size': 8.5,
    'font.family': 'sans-serif',
    # Users' text stays text, and does not become a formula or an outline.
    'text.parse_math': False,
    'svg.fonttype': 'none',
}
_OUTCOMES = {'better': '#00795c', 'worse': '#c23b00'}
_SAME = '#5b6470'
_COLOURS = ('#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#444444')

_ROUND_TRIP = model.Measure('round trip', 'ms', higher_is_better=False)

_T = TypeVar('_T')
_Line = Sequence[tuple[float, float]]


@dataclasses.dataclass(frozen=True)
class Chart:
    """It is drawn only if it is asked for, which takes a tenth of a second."""

    caption: str
    draw: Callable[[], figure.Figure]
    #: All its lines would lie on the axis.
    is_blank: bool = False

    def image(self, kind: str) -> bytes:
        stream = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            # In SVG, the reader's own fonts draw what ours lacks.
            warnings.filterwarnings('ignore', 'Glyph .* missing')
            self.draw().savefig(stream, format=kind, dpi=150)
        return stream.getvalue()


@dataclasses.dataclass(frozen=True)
class _Row:
    label: str
    value: float
    low: float
    high: float
    colour: str


def ratios(result: model.Result) -> list[Chart]:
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
            rows += [_Row(label, ratio.value, ratio.low, ratio.high, colour)]
        charts += _forests(
            notation.caption(group[0].cell, group[0].cell.path), rows, 'ratio'
        )
    return charts


def changes(comparison: model.Comparison) -> list[Chart]:
    drawn = [change for change in tables.in_order(comparison) if change.ratio]
    return [
        chart
        for group in _grouped(drawn, lambda change: change.cell.measure)
        for chart in _forests(
            notation.caption(group[0].cell, ''),
            [
                _Row(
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


def time_series(result: model.Result) -> list[Chart]:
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
        chart = _curves(group[0].cell, axis, lines, notation.test)
        if len(lines) > MAX_LINES and ports:
            # The first lines would be those of the emptiest hosts.
            full = max(ports.values())
            lines = {c: lines[c] for c in lines if ports.get(c, full) == full}
            chart = _curves(group[0].cell, axis, lines, notation.test)
            caption = f'{chart.caption}, without the emptier hosts'
            chart = dataclasses.replace(chart, caption=caption)
        charts += [chart]
    return charts


def latency(result: model.Result) -> list[Chart]:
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
        charts += [_curves(cell, 'percentile', lines, notation.test, 'log')]
    return charts


def progression(result: model.Result) -> list[Chart]:
    charts = []
    for group in _grouped(_headlines(result), lambda s: _kind(s.cell)):
        lines: dict[str, list[tuple[float, float]]] = {}
        for series in group:
            point = series.cell.concurrency, notation.median(series)
            lines.setdefault(series.cell.case, []).append(point)
        if any(len(line) > 1 for line in lines.values()):
            charts += [_curves(group[0].cell, 'at once', lines)]
    return charts


def density(result: model.Result) -> list[Chart]:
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
                _curves(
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


def _course(series: model.Series) -> _Line:
    line: list[tuple[float, float]] = []
    for sample in series.samples:
        start = line[-1][0] if line else 0
        points = [(start + p.time_s, p.value) for p in sample.trace]
        line += points or [(sample.round, sample.value)]
    return line


def _short(label: str) -> str:
    line = notation.as_text(label)
    if len(line) <= _LABEL_CHARACTERS:
        return line
    half = _LABEL_CHARACTERS // 2
    return f'{line[:half]}\N{HORIZONTAL ELLIPSIS}{line[-half:]}'


def _plain(value: float, _position: object) -> str:
    return f'{value:,.10g}'


def _canvas(
    height_in: float, left_in: float, below_in: float
) -> tuple[figure.Figure, Any]:
    # Margins are given, since fitting them would draw each chart twice.
    total_in = height_in + below_in + 0.1
    canvas = figure.Figure(figsize=(_WIDTH_IN, total_in))
    left = left_in / _WIDTH_IN
    box = (left, below_in / total_in, 0.96 - left, height_in / total_in)
    return canvas, canvas.add_axes(box)


def _forests(caption: str, rows: Sequence[_Row], axis: str) -> list[Chart]:
    return [
        Chart(
            caption, functools.partial(_forest, rows[at : at + MAX_ROWS], axis)
        )
        for at in range(0, len(rows), MAX_ROWS)
    ]


def _forest(rows: Sequence[_Row], axis: str) -> figure.Figure:
    canvas, axes = _canvas(0.46 * len(rows) + 0.1, 0.2, 0.45)
    places, colours = range(len(rows)), [row.colour for row in rows]
    values = [row.value for row in rows]
    # One wild interval must not squeeze the rest into a dot.
    low = max(min(0.95, *(r.low for r in rows)), min(1, *values) / 3) / 1.05
    high = min(max(1.05, *(r.high for r in rows)), max(1, *values) * 3) * 1.05
    axes.set(xscale='log', xlim=(low, high), ylim=(len(rows) - 0.7, -0.9))
    axes.axvline(1, color='#c3c8cf', linewidth=1)
    axes.hlines(places, [r.low for r in rows], [r.high for r in rows], colours)
    axes.scatter(values, places, 18, colours, zorder=3)
    for place, row in enumerate(rows):
        # An interval that runs off the chart ends in an arrow.
        for is_clipped, edge, arrow in (
            (row.low < low, low, '<'),
            (row.high > high, high, '>'),
        ):
            if is_clipped:
                axes.plot(edge, place, arrow, color=row.colour, clip_on=False)
        label = f'{row.label.strip()}: {row.value:,.2f}'
        axes.text(
            0,
            place - 0.16,
            '\n'.join(map(_short, label.rsplit('\n', 1))),
            transform=axes.get_yaxis_transform(),
            fontsize=7.5,
            va='bottom',
            # The line at 1 passes behind it.
            bbox={'facecolor': 'white', 'linewidth': 0, 'pad': 1},
        )
    axes.set_xticks(_ratio_ticks(low, high))
    axes.xaxis.set_major_formatter(_plain)
    axes.minorticks_off()
    axes.set(yticks=[], xlabel=f'{axis}, with its interval')
    axes.spines['left'].set_visible(False)
    return canvas


def _ratio_ticks(low: float, high: float) -> list[float]:
    """Return round ratios, with 1 always among them."""
    locator = (
        ticker.LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,))
        if high / low > 5
        else ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    )
    room = (high / low) ** 0.06
    ticks = (x for x in locator.tick_values(low, high) if low <= x <= high)
    return sorted([1, *(x for x in ticks if not 1 / room < x < room)])


def _curves(
    cell: model.Cell,
    axis: str,
    lines: Mapping[str, _Line],
    name: Callable[[model.Cell], str] = lambda cell: cell.path,
    scale: str = 'linear',
) -> Chart:
    caption = notation.caption(cell, name(cell))
    if len(lines) > MAX_LINES:
        caption += f', the first {MAX_LINES} of {len(lines)} cases'
    shown = dict(itertools.islice(lines.items(), MAX_LINES))
    return Chart(
        caption,
        functools.partial(_plot, shown, axis, cell.measure.unit, scale),
        not any(value for line in shown.values() for _, value in line),
    )


def _plot(
    lines: Mapping[str, _Line], axis: str, unit: str, scale: str
) -> figure.Figure:
    canvas, axes = _canvas(2.1, 0.8, 0.55 + 0.165 * len(lines))
    # Cases mostly come in twos: stock, then ours.
    is_paired = len(lines) > len(_COLOURS)
    handles = []
    for index, line in enumerate(lines.values()):
        handles += axes.plot(
            *zip(*line, strict=True),
            color=_COLOURS[index // 2 if is_paired else index],
            linestyle='--' if is_paired and not index % 2 else '-',
            linewidth=1.3,
            marker='o' if len(line) < 40 else '',
            markersize=3,
        )
    axes.set(xlabel=axis, ylabel=_short(unit))
    top = max(y for line in lines.values() for _, y in line)
    axes.set_ylim(0, 1.08 * top or 1)
    if scale == 'symlog':
        axes.set_xscale(scale, linthresh=10)
        axes.set_xlim(left=-0.5)
        axes.minorticks_off()
        axes.set_xticks(
            sorted({x for ln in lines.values() for x, _ in ln})[:12]
        )
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5))
    for each in (axes.xaxis, axes.yaxis):
        each.set_major_formatter(_plain)
    if scale == 'log':
        axes.set_xscale(scale)
        axes.minorticks_off()
        ticks = [
            x for x in (1, 2, 10, 100, 1e3, 1e4) if x <= axes.get_xlim()[1]
        ]
        axes.set_xticks(ticks, [f'{100 - 100 / x:g}' for x in ticks])
    axes.grid(axis='y', color='#e6e8eb')
    # Before matplotlib 3.10, a label that starts with "_" is left out.
    labels = [f' {_short(label)}' for label in lines]
    canvas.legend(
        handles, labels, loc='lower left', frameon=False, fontsize=7.5
    )
    return canvas
