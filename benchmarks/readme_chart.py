# SPDX-License-Identifier: Apache-2.0
"""Draw one of the manual's charts of packet rates, from a result.

"paths" is the README's, and takes a result of tools/quickstart. "full-host"
takes one of the command that doc/source/performance/bpf.rst gives.
"""

import argparse
from collections.abc import Iterator
from collections.abc import Mapping
import dataclasses
import itertools
import pathlib

import matplotlib
from matplotlib import figure

from benchmarks.harness import figures
from benchmarks.harness import results
from os_vif_internalport.bench.report import notation

WIDTH = 0.22
_STOCK = ('Stock', '#c3c9cf')
_NATIVE = ("Neutron's native firewall", '#6b747d')
_LIGHT, _DARK = '#56b4e9', '#0072b2'


@dataclasses.dataclass(frozen=True)
class Chart:
    title: str
    #: The label and the colour of each kind of case.
    bars: Mapping[str, tuple[str, str]]
    #: The other ports and the path of each group of bars, by its label.
    groups: Mapping[str, tuple[int, str]]


CHARTS = {
    'paths': Chart(
        'Packets/s from VM to VM beside 200 other ports, emulated',
        {
            'stock': _STOCK,
            'bpf-over-veth': ('Our BPF firewall', _LIGHT),
            'bpf-bypass-over-veth': ('With its bypass', _DARK),
            'native': _NATIVE,
        },
        {
            'One host': (200, 'vm-to-vm'),
            'Through a router': (200, 'routed-to-vm'),
            'Two hosts, VXLAN': (200, 'vxlan-to-vm'),
        },
    ),
    'full-host': Chart(
        'Packets/s from VM to VM, emulated',
        {
            'stock': _STOCK,
            'index-only': ('Our index', _LIGHT),
            'bpf': ('Our BPF firewall, internal port', _DARK),
            'native': _NATIVE,
        },
        {f'{n} other ports': (n, 'vm-to-vm') for n in (0, 30, 200)},
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('result', type=pathlib.Path)
    parser.add_argument(
        '--chart',
        choices=CHARTS,
        default='paths',
        help='(default: %(default)s)',
    )
    parser.add_argument(
        '--output', help='(default: doc/source/performance/CHART.svg)'
    )


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    wanted = CHARTS[args.chart]
    found = {
        (series.cell.case, series.cell.path): notation.median(series)
        for series in results.read(args.result).series
        if series.cell.measure.name == 'udp'
    }
    rates: dict[str, list[float]] = {kind: [] for kind in wanted.bars}
    for kind, (count, path) in itertools.product(
        rates, wanted.groups.values()
    ):
        case = f'{kind}+{count}'
        if (case, path) not in found:
            raise figures.CannotMeasureError(
                f'no packet rate of {case}, {path}'
            )
        rates[kind].append(found[case, path])
        yield figures.Figure(f'{case}, {path}', found[case, path], 'packets/s')
    draw(
        wanted,
        rates,
        args.output or f'doc/source/performance/{args.chart}.svg',
    )


def draw(wanted: Chart, rates: Mapping[str, list[float]], path: str) -> None:
    chart = figure.Figure(figsize=(7.5, 2.9), layout='constrained')
    axes = chart.subplots()
    groups = range(len(wanted.groups))
    for place, (kind, (label, colour)) in enumerate(wanted.bars.items()):
        bars = axes.bar(
            [group + WIDTH * (place - 1.5) for group in groups],
            rates[kind],
            WIDTH,
            label=label,
            color=colour,
        )
        axes.bar_label(bars, fmt='{:,.0f}', padding=2, fontsize=9)
    axes.set(yticks=[], ymargin=0.12)
    axes.set_xticks(groups, [*wanted.groups])
    axes.set_title(wanted.title, loc='left')
    axes.spines[['top', 'right', 'left']].set_visible(False)
    chart.legend(loc='outside lower center', ncols=len(rates), frameon=False)
    matplotlib.rc('svg', fonttype='none', hashsalt='readme')
    chart.savefig(path, format='svg', metadata={'Date': None})
