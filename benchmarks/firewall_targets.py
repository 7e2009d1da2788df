# SPDX-License-Identifier: Apache-2.0
"""Check a result of "internalport-bench fabrics" against a firewall's targets.

Usage: firewall_targets.py RESULT [index|bpf]

Exits 0 if all are met, and 1 on a miss or if the result cannot say.
"""

import pathlib
import sys

from os_vif_internalport.bench.results import store

SPEED = [('vm-to-vm', 'tcp'), ('vm-to-vm', 'udp')]
OTHER = [('vm-to-vm', 'connections'), ('tunnel-to-vm', 'udp')]
OTHER += [('tunnel-to-vm', 'tcp')]

# With and without the internal port: over what, in what, and the least.
INDEX = [
    (f'{kind}+{count}', baseline, path, measure, floor)
    for kind in ('both', 'index-only')
    for count, baseline, figures, floor in (
        (200, 'stock+200', SPEED, 3),
        (200, 'stock+0', SPEED, 0.9),
        (200, 'stock+200', OTHER, 2),
        (0, 'stock+0', SPEED, 0.98),
    )
    for path, measure in figures
]
BPF = [
    ('bpf+200', rival, path, measure, floor)
    for rival in ('native+200', 'native-in-place+200')
    for figures, floor in (
        (SPEED, 0.97),
        ([*OTHER, ('tunnel-to-vm', 'connections')], 1),
    )
    for path, measure in figures
]
TARGETS = {'index': INDEX, 'bpf': BPF}


def main(path: str, firewall: str = 'index') -> int:
    result = store.read(pathlib.Path(path))
    if result.partial or not result.host or result.host.datapath != 'kernel':
        sys.exit('The targets are for a whole run on the kernel datapath')
    ratios = {
        (
            r.cell.case,
            r.baseline.case,
            r.cell.path,
            r.cell.measure.name,
        ): r.value
        for r in result.ratios
    }
    misses = 0
    for *names, floor in TARGETS[firewall]:
        value = ratios.get(tuple(names), float('nan'))
        misses += not value >= floor
        verdict = 'met ' if value >= floor else 'MISS'
        print(verdict, *names, f'{value:.3f}; target: at least {floor}')
    return bool(misses)


if __name__ == '__main__':
    sys.exit(main(*sys.argv[1:]))
