# SPDX-License-Identifier: Apache-2.0
"""The indexed firewall over stock, with and without the internal port."""

import argparse
from collections.abc import Iterator

from benchmarks.harness import figures
from benchmarks.harness import results

TCP, PACKETS = ('vm-to-vm', 'tcp'), ('vm-to-vm', 'udp')
OTHER = [('vm-to-vm', 'connections'), ('tunnel-to-vm', 'udp')]
OTHER += [('tunnel-to-vm', 'tcp')]
#: The least of an empty stock host's bandwidth that a full host may have.
TCP_FLOORS = {'both': 0.85, 'index-only': 0.88}

add_arguments = results.add_arguments


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    result = results.obtain(args, '--neighbours=0,200')
    for kind, tcp_floor in TCP_FLOORS.items():
        for count, baseline, tests, floor in (
            (200, 'stock+200', [TCP, PACKETS], 3),
            (200, 'stock+0', [TCP], tcp_floor),
            (200, 'stock+0', [PACKETS], 0.9),
            (200, 'stock+200', OTHER, 2),
            (0, 'stock+0', [TCP, PACKETS], 0.98),
        ):
            case, bound = f'{kind}+{count}', figures.at_least(floor)
            for test in tests:
                yield results.figure(result, case, baseline, *test, bound)
