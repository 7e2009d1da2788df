# SPDX-License-Identifier: Apache-2.0
"""VM-to-VM TCP over the internal port, beside the other fabrics."""

import argparse
from collections.abc import Iterator

from benchmarks.harness import figures
from benchmarks.harness import results

TCP = ('vm-to-vm', 'tcp')
FLOORS = {'veth': 0.97, 'veth-no-offloads': 6.2, 'ovs': 0.90}
# The clock is so steady that an interval can be narrower than the difference
# between two copies of one fabric.
MAX_CONTROL_GAP = 0.005

add_arguments = results.add_arguments


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    result = results.obtain(args)
    if result.host.clock != 'instruction':
        raise figures.CannotMeasureError(
            'the bounds are for --clock instruction'
        )
    for baseline, floor in FLOORS.items():
        yield results.figure(
            result, 'internal', baseline, *TCP, figures.at_least(floor)
        )
    control = results.ratio(result, 'control', 'internal', *TCP)
    yield figures.of_ratio('control over internal', control)
    yield figures.Figure(
        "From the control's interval to 1",
        max(control.low - 1, 1 - control.high, 0),
        unit='',
        bound=figures.at_most(MAX_CONTROL_GAP),
    )
