# SPDX-License-Identifier: Apache-2.0
"""Time the start of ovs-vswitchd with 500 ports of each kind."""

import argparse
from collections.abc import Iterator
import time

from benchmarks.harness import figures
from benchmarks.harness import labs
from os_vif_internalport.bench.lab.network import switch as switch_
from os_vif_internalport.bench.lab.sandbox import programs

LAB = labs.INSTRUCTION_CLOCK
PORT_COUNT = 500
MAX_RATIO_AT_BOOT = 3
MAX_RATIO_AT_RELOAD = 60


def add_rows(switch: switch_.Switch, names: list[str], columns: str) -> None:
    switch.vswitchd.stop()
    rows = (
        f'-- add-port br-int {n} -- set Interface {n} {columns}' for n in names
    )
    switch.vsctl('--no-wait', 'add-br', 'br-int', *' '.join(rows).split())


def time_start(
    switch: switch_.Switch, case: str, ports: int
) -> figures.Figure:
    switch.vswitchd.stop()
    start = time.monotonic()
    switch.vswitchd.start()
    elapsed_s = time.monotonic() - start
    attached = switch.vsctl(
        '--bare', '--columns=name', 'find', 'Interface', 'ofport>0'
    )
    if len(attached.split()) != ports + 1:
        raise figures.CannotMeasureError(
            f'{case}: the bridge does not have {ports} ports'
        )
    return figures.Figure(case, elapsed_s, 's')


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    count = 5 if args.quick else PORT_COUNT
    names = [f'port{number}' for number in range(count)]
    # A veth outlives a reload of the module, but not a boot.
    with switch_.Switch('/run/boot') as switch:
        add_rows(switch, names, 'type=system')
        yield (boot := time_start(switch, 'Veths, at a boot', 0))
    programs.ip(
        *(f'link add {n} up group 1 type veth peer name {n}p' for n in names)
    )
    with switch_.Switch('/run/veth') as switch:
        add_rows(switch, names, 'type=system')
        yield (reload := time_start(switch, 'Veths, at a reload', count))
        yield time_start(switch, 'Veths, at a restart', count)
    programs.ip('link delete group 1')

    # Removing internal ports takes long, and ends with the lab anyway.
    switch = switch_.Switch('/run/internal')
    switch.start()
    add_rows(switch, names, 'type=internal mtu_request=1450')
    ours = time_start(switch, 'Internal ports, at a boot or a reload', count)
    yield ours
    yield time_start(switch, 'Internal ports, at a restart', count)
    for event, veths, limit in (
        ('boot', boot, MAX_RATIO_AT_BOOT),
        ('reload', reload, MAX_RATIO_AT_RELOAD),
    ):
        yield figures.Figure(
            f'Internal ports over veths, at a {event}',
            ours.value / veths.value,
            bound=figures.under(limit),
        )
