# SPDX-License-Identifier: Apache-2.0
"""The BPF firewall over Neutron's native one, beside 200 ports."""

import argparse
from collections.abc import Iterator

from benchmarks.harness import figures
from benchmarks.harness import results

RIVALS = ('native+200', 'native-in-place+200')
FLOORS = {
    ('vm-to-vm', 'tcp'): 0.97,
    ('vm-to-vm', 'udp'): 0.97,
    ('vm-to-vm', 'connections'): 0.96,
    ('tunnel-to-vm', 'udp'): 1,
    ('tunnel-to-vm', 'tcp'): 1,
    ('tunnel-to-vm', 'connections'): 0.96,
}

add_arguments = results.add_arguments


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    cases = '--cases=bpf,native,native-in-place'
    result = results.obtain(args, cases, '--neighbours=200', '--rounds=4')
    for rival in RIVALS:
        for test, floor in FLOORS.items():
            yield results.figure(
                result, 'bpf+200', rival, *test, figures.at_least(floor)
            )
