# SPDX-License-Identifier: Apache-2.0
"""What the host alone spends on a packet, between two real taps.

This process writes frames to one tap and reads them from the other, as QEMU
would, so no guest's network stack is measured.
"""

import argparse
from collections.abc import Iterator
import dataclasses
import itertools

from benchmarks.harness import figures
from benchmarks.harness import frames
from benchmarks.harness import labs
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.network import paths
from os_vif_internalport.bench.lab.network import tap_guest

LAB = labs.INSTRUCTION_CLOCK
BARE = 'ovs-alone'
FABRICS = (BARE, 'native+200', 'native-in-place+200', 'bpf+200', 'both+200')
ROUNDS, BURSTS, SIZE_BYTES = 7, 10, 74
FORGED = '192.0.2.9'


def costs_us(name: str, count: int) -> list[float]:
    fabric = dataclasses.replace(fabrics.named(name), paths=())
    built = cases.build(fabric, tap_guest.TapGuest)
    [pair], [host] = built.pairs[fabrics.VM_TO_VM], built.namespaces
    ends = [
        paths.End(own, host, other.mac)
        for own, other in itertools.permutations((pair.client, pair.server))
    ]
    with isolation.awake(built.pids):
        connection = frames.Connection(ends, SIZE_BYTES)
        forged = connection.frame(0, FORGED)
        if connection.crosses(forged, 0, 2) != (name == BARE):
            raise figures.CannotMeasureError(
                f'{name} is wrong about a forged address'
            )
        return [connection.cost_us(BURSTS) for _ in range(count)]


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    medians = {}
    for name in (BARE, 'bpf+0') if args.quick else FABRICS:
        costs = costs_us(name, 1 if args.quick else ROUNDS)
        yield (found := figures.median(f'A frame, {name}', costs, 'us'))
        medians[name] = found.value
        yield figures.Figure(
            f'Its rate over that of {BARE}', medians[BARE] / medians[name]
        )
