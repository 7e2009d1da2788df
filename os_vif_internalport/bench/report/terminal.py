# SPDX-License-Identifier: Apache-2.0

"""A result as tables for a terminal or a pipe."""

import math
import statistics
from typing import TextIO

from rich import box
from rich import console
from rich import table
from rich import text

from os_vif_internalport.bench.results import model


def show(result: model.Result, stream: TextIO) -> None:
    out = console.Console(file=stream, highlight=False)
    if measured := [s for s in result.series if not s.source]:
        out.print(series_table(measured))
    if any(series.source for series in result.series):
        out.print(imports_table(result))
    if result.ratios:
        out.print(ratios_table(result))
    for line in setting(result):
        out.print(plain(line))


def plain(words: str) -> text.Text:
    """Return text that neither rich nor the terminal will interpret."""
    return text.Text(
        ''.join(c if c.isprintable() else ascii(c)[1:-1] for c in words)
    )


def figure(value: float) -> str:
    """Return at least four significant digits, without an exponent."""
    decimals = max(0, 3 - math.floor(math.log10(value))) if value else 0
    digits = f'{value:,.{decimals}f}'
    return digits.rstrip('0').rstrip('.') if decimals else digits


def interval(ratio: model.Ratio) -> str:
    return f'{ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f})'


def median(series: model.Series) -> float:
    return statistics.median(sample.value for sample in series.samples)


def series_table(measured: list[model.Series]) -> table.Table:
    rows = _table('Case', 'Path', 'Measure', 'Median', 'Unit', 'Rounds')
    for series in measured:
        cell = series.cell
        _add(
            rows,
            cell.case,
            cell.path,
            cell.measure.name,
            figure(median(series)),
            cell.measure.unit,
            str(len(series.samples)),
        )
    return rows


def imports_table(result: model.Result) -> table.Table:
    rows = _table('File', 'Tool', 'Measure', 'Figure', 'Unit', 'Note')
    for series in result.series:
        if series.source:
            _add(
                rows,
                series.source.file,
                series.source.tool,
                series.cell.measure.name,
                figure(median(series)),
                series.cell.measure.unit,
                series.source.note,
            )
    return rows


def ratios_table(result: model.Result) -> table.Table:
    levels = sorted({f'{r.confidence * 100:g}%' for r in result.ratios})
    heading = f'Ratio ({", ".join(levels)} interval)'
    rows = _table('Case', 'Over', 'Path', 'Measure', heading)
    for ratio in result.ratios:
        cell = ratio.cell
        _add(
            rows,
            cell.case,
            ratio.baseline.case,
            cell.path,
            cell.measure.name,
            interval(ratio),
        )
    return rows


def setting(result: model.Result) -> list[str]:
    """Return the sentences that belong under any table of the result."""
    lines = []
    if result.partial:
        lines.append('Partial: the run stopped before it had finished.')
    if method := result.method:
        lines.append(
            f'{method.rounds} paired, shuffled rounds of '
            f'{method.seconds:g} s, seed {method.seed}.'
        )
    if host := result.host:
        lines.append(
            f'Linux {host.kernel}, Open vSwitch {host.ovs}, {host.datapath} '
            f'datapath, {host.clock} clock, MTU {host.mtu_bytes}.'
        )
    return lines


def _table(*headings: str) -> table.Table:
    rows = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        is_number = heading in ('Median', 'Figure', 'Rounds')
        # Names fold, since cutting one short could make two look alike.
        rows.add_column(
            heading,
            justify='right' if is_number else 'left',
            no_wrap=is_number or heading in ('Unit', 'Measure', 'Tool'),
            overflow='fold',
        )
    return rows


def _add(rows: table.Table, *cells: str) -> None:
    rows.add_row(*map(plain, cells))
