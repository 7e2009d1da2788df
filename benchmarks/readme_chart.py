# SPDX-License-Identifier: Apache-2.0
"""Usage: readme_chart.py RESULT > doc/source/performance/full-host.svg

The result is that of tools/quickstart.
"""

import pathlib
import sys

import matplotlib
from matplotlib import figure

from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.results import store

NEIGHBOURS = (0, 30, 200)
BARS = {
    'stock': ('Stock', '#c3c9cf'),
    'index-only': ('Our index', '#56b4e9'),
    'bpf': ('Our BPF firewall', '#0072b2'),
    'native': ("Neutron's native firewall", '#6b747d'),
}
WIDTH = 0.22


def main(path: str) -> None:
    rates = {
        series.cell.case: notation.median(series)
        for series in store.read(pathlib.Path(path)).series
        if (series.cell.path, series.cell.measure.name) == ('vm-to-vm', 'udp')
    }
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
    chart.savefig(sys.stdout, format='svg', metadata={'Date': None})


if __name__ == '__main__':
    main(*sys.argv[1:])
