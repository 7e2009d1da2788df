# SPDX-License-Identifier: Apache-2.0
"""Usage: readme_chart.py RESULT... > doc/source/performance/full-host.svg

The results are those of "internalport-bench fabrics" with these cases.
"""

import pathlib
import sys

import matplotlib
from matplotlib import figure

from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.results import store

GREY, BLUE = '#9aa3ad', '#0072b2'
BARS = {
    'stock+200': ('Stock', GREY),
    'index-only+200': ('Our index', BLUE),
    'bpf+200': ('Our BPF firewall, internal port', BLUE),
    'native+200': ("Neutron's native firewall, no bridge", GREY),
    'stock+0': ('Stock on an empty host', GREY),
}


def main(*paths: str) -> None:
    rates = {
        series.cell.case: notation.median(series)
        for path in paths
        for series in store.read(pathlib.Path(path)).series
        if (series.cell.path, series.cell.measure.name) == ('vm-to-vm', 'udp')
    }
    labels, colours = zip(*BARS.values())
    chart = figure.Figure(figsize=(7.5, 2.3), layout='constrained')
    axes = chart.subplots()
    bars = axes.barh(labels, [rates[case] for case in BARS], color=colours)
    axes.bar_label(bars, fmt='{:,.0f}', padding=3)
    axes.set(xticks=[], xmargin=0.1)
    axes.set_title('Packets/s beside 200 other ports, emulated', loc='left')
    axes.invert_yaxis()
    axes.spines[['top', 'right', 'bottom']].set_visible(False)
    matplotlib.rc('svg', fonttype='none', hashsalt='readme')
    chart.savefig(sys.stdout, format='svg', metadata={'Date': None})


if __name__ == '__main__':
    main(*sys.argv[1:])
