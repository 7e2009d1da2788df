# SPDX-License-Identifier: Apache-2.0
"""Time ``internalport status`` and ``repair --dry-run`` on ever fuller hosts.

Run it in the lab::

    python -m os_vif_internalport.bench.lab --datapath userspace -- \\
        python benchmarks/status_time.py

Exits 1 if either takes 2 s or more for 500 ports, or if the last ports cost
more than the first.
"""

import pathlib
import statistics
import subprocess
import sys
import time
import uuid

from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import switch as switch_

PORT_COUNTS = (0, 500, 1000, 2000)
ROUNDS = 5
MAX_S = 2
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
        sys.exit(f'{arguments} did not list {line_count} ports')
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


def main() -> int:
    times_s: dict[str, list[float]] = {each: [] for each in COMMANDS}
    with switch_.Switch('/run/switch') as switch:
        NOVA_CONF.write_text(
            f'[os_vif_ovs]\novsdb_connection = {switch.connection}\n'
        )
        bulk_ports.add(switch, 'veth', 0)
        rules = firewall.Firewall(firewall.INDEXED)
        present = 0
        for count in PORT_COUNTS:
            add_ports(switch, rules, range(present, count))
            present = count
            for arguments, lines in COMMANDS.items():
                samples = [
                    time_command(arguments, lines * count)
                    for _ in range(ROUNDS)
                ]
                times_s[arguments].append(statistics.median(samples))
                print(
                    f'{arguments.split()[0]}, {count:4} ports: '
                    f'{times_s[arguments][-1]:.2f} s '
                    f'({min(samples):.2f} to {max(samples):.2f})',
                    flush=True,
                )
    is_met = True
    for arguments, (empty, usual, half, full) in times_s.items():
        growth = (full - half) / (half - empty)
        print(
            f'{arguments}: the second thousand cost {growth:.2f} of the first'
        )
        is_met &= usual < MAX_S and growth <= MAX_GROWTH
    return 0 if is_met else 1


if __name__ == '__main__':
    sys.exit(main())
