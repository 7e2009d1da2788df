# SPDX-License-Identifier: Apache-2.0
"""Draw the README's chart from a result of tools/quickstart."""

import argparse
from collections.abc import Iterator
import itertools
import pathlib

import matplotlib
from matplotlib import figure

from benchmarks.harness import figures
from benchmarks.harness import results
from os_vif_internalport.bench.report import notation

NEIGHBOURS = (0, 30, 200)
BARS = {
    'stock': ('Stock', '#c3c9cf'),
    'index-only': ('Our index', '#56b4e9'),
    'bpf': ('Our BPF firewall, internal port', '#0072b2'),
    'native': ("Neutron's native firewall", '#6b747d'),
}
WIDTH = 0.22


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('result', type=pathlib.Path)
    parser.add_argument(
        '--output',
        default='doc/source/performance/full-host.svg',
        help='(default: %(default)s)',
    )


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    rates = {
        series.cell.case: notation.median(series)
        for series in results.read(args.result).series
        if (series.cell.path, series.cell.measure.name) == ('vm-to-vm', 'udp')
    }
    for kind, count in itertools.product(BARS, NEIGHBOURS):
        if (case := f'{kind}+{count}') not in rates:
            raise figures.CannotMeasureError(f'no packet rate of {case}')
        yield figures.Figure(case, rates[case], 'packets/s')
    draw(rates, args.output)


def draw(rates: dict[str, float], path: str) -> None:
    chart = figure.Figure(figsize=(7.5, 2.9), layout='constrained')
    axes = chart.subplots()
    groups = range(len(NEIGHBOURS))
    for place, (kind, (label, colour)) in enumerate(BARS.items()):
        bars = axes.bar(
            [group + WIDTH * (place - 1.5) for group in groups],
            [rates[f'{kind}+{count}'] for count in NEIGHBOURS],
            WIDTH,
            label=label,
            color=colour,
        )
        axes.bar_label(bars, fmt='{:,.0f}', padding=2, fontsize=9)
    axes.set(yticks=[], ymargin=0.12)
    axes.set_xticks(groups, [f'{count} other ports' for count in NEIGHBOURS])
    axes.set_title('Packets/s from VM to VM, emulated', loc='left')
    axes.spines[['top', 'right', 'left']].set_visible(False)
    chart.legend(loc='outside lower center', ncols=len(BARS), frameon=False)
    matplotlib.rc('svg', fonttype='none', hashsalt='readme')
    chart.savefig(path, format='svg', metadata={'Date': None})
