# SPDX-License-Identifier: Apache-2.0
"""The fabrics' figures, beside those of 2013."""

from collections.abc import Iterator
from typing import TextIO

from os_vif_internalport.bench.report import conclusion
from os_vif_internalport.bench.report import firewalls
from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.report import tables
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
_RATIO = 'Ratio (95% interval)'
_TITLES = {
    'tcp': 'TCP bandwidth',
    'udp': '32-byte packets received',
    'connections': 'New TCP connections',
    'ping': 'Round-trip time',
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
    for title, found in (*_figures(result), *_gains(result)):
        if found.rows:
            out.print(title, style='bold')
            out.print(terminal.drawn(found), '')
    for line in _notes(result):
        out.print(line)


def _figures(result: model.Result) -> Iterator[tuple[str, tables.Table]]:
    groups: dict[tuple[model.Measure, str], list[list[str]]] = {}
    for series in result.series:
        cell = series.cell
        row = [cell.case, notation.figure(notation.median(series)), '', '']
        ratio = next((r for r in result.ratios if r.cell == cell), None)
        if ratio:
            row[2:] = ratio.baseline.case, _interval(ratio)
        then, base = _in_2013(cell), ratio and _in_2013(ratio.baseline)
        row += [f'{then:g}' if then else '']
        row += [f'{then / base:.1f}' if then and base else '']
        if cell.measure not in model.SIDE_FIGURES:
            groups.setdefault((cell.measure, cell.path), []).append(row)
    for (measure, path), rows in groups.items():
        headings = ['Case', 'Median', 'Over', _RATIO]
        headings += ['2013\nGbit/s', '2013\nratio'] * any(r[4] for r in rows)
        name = _TITLES.get(measure.name, measure.name)
        found = tables.Table(headings, [row[: len(headings)] for row in rows])
        yield f'{name} ({measure.unit}), {path}', found


def _in_2013(cell: model.Cell) -> float | None:
    figures = _GBIT_S_2013.get(cell.case, ()) * (cell.measure == model.TCP)
    return dict(zip(_PATHS_2013, figures, strict=False)).get(cell.path)


def _gains(result: model.Result) -> Iterator[tuple[str, tables.Table]]:
    headings = ('Over', 'Path', 'Measure', _RATIO)
    full_hosts: dict[str, list[tuple[str, ...]]] = {}
    for ratio in result.ratios:
        cell, over = ratio.cell, ratio.baseline.case
        if cell.case.startswith('both+'):
            row = (over, cell.path, cell.measure.name, _interval(ratio))
            full_hosts.setdefault(cell.case.split('+')[1], []).append(row)
    gains = [
        (label, ratio.cell.path, _interval(ratio))
        for rivals, label in _HEADLINES.items()
        for ratio in result.ratios
        if (ratio.cell.case, ratio.baseline.case) == rivals
        and ratio.cell.measure == model.TCP
    ]
    title = 'What the internal port gains in TCP'
    yield title, tables.Table(('', 'Path', _RATIO), gains)
    for count, rows in full_hosts.items():
        title = f'Internal port and index, beside {count} other ports'
        yield title, tables.Table(headings, sorted(rows, reverse=True))
    yield from firewalls.fullest(result)


def _notes(result: model.Result) -> Iterator[str]:
    yield from firewalls.findings(result)
    yield from (*notation.setting(result), *result.notes)
    if any(_in_2013(series.cell) for series in result.series):
        yield (
            'The large gain of 2013 came from veth having no offloads, which '
            'it has had since Linux 3.9.'
        )
    if result.cases:
        yield 'CASE+N has the firewall rules of N other ports beside its own.'
    yield from (check.detail for check in result.checks)
    if result.checks:
        yield conclusion.verdict(result)


def _interval(ratio: model.Ratio) -> str:
    # Gains of a few percent need a third decimal; large ones do not.
    n = 3 if ratio.high < 2 else 1
    return f'{ratio.value:.{n}f} ({ratio.low:.{n}f}-{ratio.high:.{n}f})'
