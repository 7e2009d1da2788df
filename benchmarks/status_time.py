# SPDX-License-Identifier: Apache-2.0
"""Time ``status`` and ``repair --dry-run`` on ever fuller hosts."""

import argparse
from collections.abc import Iterator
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
PORT_COUNTS = (0, 500, 1000, 2000)
ROUNDS = 5
BOUNDS = {500: figures.under(2)}
# Of the second thousand ports over the first. It is 1 for linear growth, and
# 3 for quadratic.
MAX_GROWTH = 1.5

NOVA_CONF = pathlib.Path('/run/nova.conf')
RULES = [
    *firewall.ALLOW_EGRESS,
    firewall.Rule('ingress', protocol='icmp'),
    firewall.Rule('ingress', protocol='tcp', port_range=(22, 22)),
]
#: Each command's arguments, and how many lines it prints for each port.
COMMANDS = {'status -f value -c port': 1, 'repair --dry-run': 0}


def time_command(arguments: str, line_count: int) -> float:
    program = pathlib.Path(sys.executable).with_name('internalport')
    start = time.perf_counter()
    # It exits 0 only if the audit finds every port filtered.
    said = subprocess.check_output(
        [program, *arguments.split(), '--config-file', NOVA_CONF]
    )
    elapsed_s = time.perf_counter() - start
    if len(said.splitlines()) < line_count:
        raise figures.CannotMeasureError(
            f'{arguments} did not list {line_count} ports'
        )
    return elapsed_s


def add_ports(
    switch: switch_.Switch, rules: firewall.Firewall, numbers: range
) -> None:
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
    rules.apply(ports)


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    port_counts = (0, 5, 10, 20) if args.quick else PORT_COUNTS
    times_s: dict[str, list[float]] = {each: [] for each in COMMANDS}
    with switch_.Switch('/run/switch') as switch:
        NOVA_CONF.write_text(
            f'[os_vif_ovs]\novsdb_connection = {switch.connection}\n'
        )
        bulk_ports.add(switch, 'veth', 0)
        rules = firewall.Firewall(firewall.INDEXED)
        present = 0
        for count in port_counts:
            add_ports(switch, rules, range(present, count))
            present = count
            for arguments, lines in COMMANDS.items():
                samples = [
                    time_command(arguments, lines * count)
                    for _ in range(1 if args.quick else ROUNDS)
                ]
                name = f'{arguments.split()[0]}, {count} ports'
                found = figures.median(name, samples, 's', BOUNDS.get(count))
                times_s[arguments].append(found.value)
                yield found
    for arguments, (empty, _, half, full) in times_s.items():
        yield figures.Figure(
            f'{arguments.split()[0]}, the second half over the first',
            (full - half) / (half - empty),
            bound=figures.at_most(MAX_GROWTH),
        )
