# SPDX-License-Identifier: Apache-2.0
"""Time ``status``, and the commands for one port, under each firewall."""

import argparse
from collections.abc import Iterator
import os
import pathlib
import subprocess
import sys
import time
import uuid

from benchmarks.harness import figures
from benchmarks.harness import labs
from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import switch as switch_

LAB = labs.USERSPACE
PORT_COUNT = 500
ROUNDS = 5
BOUND = figures.under(2)
# Each takes the host over from the one before.
DRIVERS = (firewall.STOCK, firewall.INDEXED, firewall.BPF)
GROWING_COUNTS = (0, 1000, 2000)
# Of the second thousand ports over the first. It is 1 for linear growth, and
# 3 for quadratic.
MAX_GROWTH = 1.5

NOVA_CONF = pathlib.Path('/run/nova.conf')
# pip compiles a package once, and a checkout may be compiled at each start.
AS_INSTALLED = {
    'PYTHONDONTWRITEBYTECODE': '',
    'PYTHONPYCACHEPREFIX': '/run/pycache',
}
RULES = [
    *firewall.ALLOW_EGRESS,
    firewall.Rule('ingress', protocol='icmp'),
    firewall.Rule('ingress', protocol='tcp', port_range=(22, 22)),
]
#: Each prints a line for each port.
STATUS = 'status'
REPAIR = 'repair --dry-run'
#: Each command's arguments, and how many lines it prints at least.
FOR_ONE_PORT = {
    'rules -f value': len(RULES),
    'connections': 1,
    'drops -f json': 1,
    'explain --direction ingress --protocol tcp --dst-port 22 '
    '--address 192.0.2.1': 3,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--growth',
        action='store_true',
        help='time status and repair on ever fuller hosts, with the index',
    )


def time_command(arguments: str, line_count: int) -> float:
    program = pathlib.Path(sys.executable).with_name('internalport')
    start = time.perf_counter()
    # status exits 0 only if the audit finds every port filtered.
    done = subprocess.run(
        [program, *arguments.split(), '--config-file', NOVA_CONF],
        capture_output=True,
        text=True,
        env=os.environ | AS_INSTALLED,
    )
    elapsed_s = time.perf_counter() - start
    if done.returncode or len(done.stdout.splitlines()) < line_count:
        raise figures.CannotMeasureError(
            f'{arguments} exited {done.returncode}, and should print '
            f'{line_count} lines: {done.stdout[:500]}{done.stderr}'
        )
    return elapsed_s


def timed(
    arguments: str, line_count: int, case: str, args: argparse.Namespace
) -> figures.Figure:
    # This one compiles what the others import.
    time_command(arguments, line_count)
    samples = [
        time_command(arguments, line_count)
        for _ in range(1 if args.quick else ROUNDS)
    ]
    name = f'{arguments.split()[0]}, {case}'
    return figures.median(name, samples, 's', None if args.growth else BOUND)


def add_ports(switch: switch_.Switch, numbers: range) -> list[firewall.Port]:
    """Each has addresses of its own, as that makes the index deepest."""
    ports = [
        firewall.Port(
            str(uuid.uuid4()),
            'net',
            bulk_ports.MAC,
            [f'198.51.100.{n % 250}', f'2001:db8::{n:x}:1'],
            RULES,
        )
        for n in numbers
    ]
    macs = {port.port_id: port.mac for port in ports}
    bulk_ports.add_these(switch, 'veth', macs, 1500)
    return ports


def under_each_firewall(
    switch: switch_.Switch, args: argparse.Namespace
) -> Iterator[figures.Figure]:
    ports = add_ports(switch, range(5 if args.quick else PORT_COUNT))
    for driver in DRIVERS:
        firewall.Firewall(driver).apply(ports)
        yield timed(STATUS, len(ports), driver, args)
        for arguments, lines in FOR_ONE_PORT.items():
            for_one = f'{arguments} --port {ports[-1].port_id}'
            yield timed(for_one, lines, driver, args)


def growth(
    switch: switch_.Switch, args: argparse.Namespace
) -> Iterator[figures.Figure]:
    rules, present = firewall.Firewall(firewall.INDEXED), 0
    times_s: dict[str, list[float]] = {STATUS: [], REPAIR: []}
    for count in (0, 10, 20) if args.quick else GROWING_COUNTS:
        rules.apply(add_ports(switch, range(present, count)))
        present = count
        for arguments, lines in ((STATUS, count), (REPAIR, 0)):
            yield (found := timed(arguments, lines, f'{count} ports', args))
            times_s[arguments].append(found.value)
    for arguments, (empty, half, full) in times_s.items():
        yield figures.Figure(
            f'{arguments.split()[0]}, the second half over the first',
            (full - half) / (half - empty),
            bound=figures.at_most(MAX_GROWTH),
        )


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    with switch_.Switch('/run/switch') as switch:
        NOVA_CONF.write_text(
            f'[os_vif_ovs]\novsdb_connection = {switch.connection}\n'
        )
        bulk_ports.add(switch, 'veth', 0)
        yield from (growth if args.growth else under_each_firewall)(
            switch, args
        )
