# SPDX-License-Identifier: Apache-2.0
"""The fabrics' figures, beside those of 2013."""

from collections.abc import Iterable
import statistics
from typing import TextIO

from rich import box
from rich import table

from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.report import terminal
from os_vif_internalport.bench.results import model

# TCP in Gbit/s, from "Test neutron network performance locally". Its veth
# had no offloads, so its figure is the ancestor of both of today's.
_PATHS_2013 = ('host-to-vm', 'vm-to-vm')
_GBIT_S_2013 = {
    'linux-bridge': (27.4, 23.9),
    'veth': (1.13, 3.43),
    'veth-no-offloads': (1.13, 3.43),
    'internal': (26.1, 21.2),
    'ovs': (29.1, 23.1),
    'ovs-per-vm': (25.8, 20.2),
    'devstack-veth': (1.01, 2.25),
    'devstack-internal': (27.3, 19.8),
}
_TITLES = {
    'tcp': 'TCP bandwidth',
    'udp': '32-byte packets received',
    'connections': 'New TCP connections',
    'ping': 'Round-trip time (lower is better)',
}
_HEADLINES = {
    ('internal', 'veth'): "Internal port over today's veth",
    ('devstack-internal', 'devstack-veth'): '  with security groups',
    ('internal', 'veth-no-offloads'): 'Over a veth without offloads (2013)',
    ('internal', 'ovs'): 'Over OVS alone',
    ('control', 'internal'): 'Over itself (should hold 1)',
}


def show(result: model.Result, stream: TextIO) -> None:
    out = terminal.console_for(stream)
    groups = dict.fromkeys(
        (series.cell.measure, series.cell.path) for series in result.series
    )
    for measure, path in groups:
        out.print(f'\n{_TITLES[measure.name]}, {path}', style='bold')
        out.print(_figures(result, measure, path))
    headlines = _headlines(result)
    if headlines.row_count:
        out.print('\nWhat the internal port gains in TCP', style='bold')
        out.print(headlines)
    for case in dict.fromkeys(series.cell.case for series in result.series):
        kind, _, count = case.partition('+')
        if kind == 'both':
            title = f'\nInternal port and index, beside {count} other ports'
            out.print(title, style='bold')
            out.print(_full_host(result, case))
    out.print()
    for line in _notes(result):
        out.print(line)


def _figures(
    result: model.Result, measure: model.Measure, path: str
) -> table.Table:
    dated = measure == model.TCP and any(
        _gbit_s_2013(series.cell) and series.cell.path == path
        for series in result.series
    )
    rows = _table('Case', measure.unit, 'Over', 'Ratio (95% interval)')
    rows.columns[1].justify = 'right'
    if dated:
        rows.add_column('2013\nGbit/s', justify='right')
        rows.add_column('2013\nratio', justify='right')
    for series in result.series:
        cell = series.cell
        if (cell.measure, cell.path) != (measure, path):
            continue
        median = statistics.median(s.value for s in series.samples)
        figure = f'{median:.3f}' if median < 10 else f'{median:,.0f}'
        ratio = next((r for r in result.ratios if r.cell == cell), None)
        row = [cell.case, figure, '', '']
        if ratio:
            row[2:] = ratio.baseline.case, _interval(ratio)
        rows.add_row(*row, *(_in_2013(cell, ratio) if dated else ()))
    return rows


def _in_2013(cell: model.Cell, ratio: model.Ratio | None) -> list[str]:
    then = _gbit_s_2013(cell)
    baseline = _gbit_s_2013(ratio.baseline) if ratio else None
    return [
        f'{then:g}' if then else '',
        f'{then / baseline:.1f}' if then and baseline else '',
    ]


def _gbit_s_2013(cell: model.Cell) -> float | None:
    figures = _GBIT_S_2013.get(cell.case, ())
    return dict(zip(_PATHS_2013, figures, strict=False)).get(cell.path)


def _headlines(result: model.Result) -> table.Table:
    ratios = {
        (ratio.cell.case, ratio.baseline.case, ratio.cell.path): ratio
        for ratio in result.ratios
        if ratio.cell.measure == model.TCP
    }
    paths = list(dict.fromkeys(path for _, _, path in ratios))
    rows = _table('', *paths)
    for pair, label in _HEADLINES.items():
        found = [ratios.get((*pair, path)) for path in paths]
        if any(found):
            rows.add_row(label, *(_interval(r) if r else '' for r in found))
    return rows


def _full_host(result: model.Result, case: str) -> table.Table:
    rows = _table('Over', 'Path', 'Measure', 'Ratio (95% interval)')
    ratios = [ratio for ratio in result.ratios if ratio.cell.case == case]
    order = [ratio.baseline.case for ratio in ratios]
    for ratio in sorted(ratios, key=lambda r: order.index(r.baseline.case)):
        cell = ratio.cell
        rows.add_row(
            ratio.baseline.case, cell.path, cell.measure.name, _interval(ratio)
        )
    return rows


def _notes(result: model.Result) -> Iterable[str]:
    yield 'The figures are medians.'
    yield from notation.setting(result)
    if any(_gbit_s_2013(series.cell) for series in result.series):
        yield (
            'The large gain of 2013 came from veth having no offloads, which '
            'it has had since Linux 3.9.'
        )
    if any('+' in series.cell.case for series in result.series):
        yield 'CASE+N has the firewall rules of N other ports beside its own.'


def _interval(ratio: model.Ratio) -> str:
    # Gains of a few percent need a third decimal; large ones do not.
    digits = 3 if ratio.high < 2 else 1
    value, low, high = (
        f'{number:.{digits}f}'
        for number in (ratio.value, ratio.low, ratio.high)
    )
    return f'{value} ({low}-{high})'


def _table(*headings: str) -> table.Table:
    rows = table.Table(
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        padding=(0, 1, 0, 0),
        collapse_padding=True,
    )
    for heading in headings:
        rows.add_column(heading, overflow='fold')
    return rows
