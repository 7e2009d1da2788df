# SPDX-License-Identifier: Apache-2.0
"""Draws intervals and curves, each narrow enough for a phone."""

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import functools
import io
import itertools
from typing import Any
import warnings

import matplotlib
from matplotlib import figure
from matplotlib import ticker

from os_vif_internalport.bench.report import notation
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
_COLOURS = ('#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#444444')

Line = Sequence[tuple[float, float]]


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
class Row:
    label: str
    value: float
    low: float
    high: float
    colour: str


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


def forests(caption: str, rows: Sequence[Row], axis: str) -> list[Chart]:
    return [
        Chart(
            caption, functools.partial(_forest, rows[at : at + MAX_ROWS], axis)
        )
        for at in range(0, len(rows), MAX_ROWS)
    ]


def _forest(rows: Sequence[Row], axis: str) -> figure.Figure:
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


def curves(
    cell: model.Cell,
    axis: str,
    lines: Mapping[str, Line],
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
    lines: Mapping[str, Line], axis: str, unit: str, scale: str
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
