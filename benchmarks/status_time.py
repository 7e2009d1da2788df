# SPDX-License-Identifier: Apache-2.0
"""Time the whole ``internalport status`` command on ever fuller hosts.

Run it in the lab::

    python -m os_vif_internalport.bench.lab --datapath userspace -- \\
        python benchmarks/status_time.py

Exits 1 if 500 ports take 2 s or more, or if the last ports cost more than
the first.
"""

import json
import pathlib
import statistics
import subprocess
import sys
import time

from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import switch as switch_

PORT_COUNTS = (0, 250, 500)
ROUNDS = 9
MAX_S = 2
# Of the second half of the ports over the first. It is 1 for linear growth,
# and 3 for quadratic.
MAX_GROWTH = 1.5

NOVA_CONF = pathlib.Path('/run/nova.conf')


def time_status(port_count: int) -> float:
    program = pathlib.Path(sys.executable).with_name('internalport')
    start = time.perf_counter()
    listing = subprocess.check_output(
        [program, 'status', '--config-file', NOVA_CONF, '-f', 'json']
    )
    elapsed_s = time.perf_counter() - start
    if len(json.loads(listing)) != port_count:
        sys.exit(f'status did not list {port_count} ports')
    return elapsed_s


def main() -> int:
    times_s = []
    with switch_.Switch('/run/switch') as switch:
        NOVA_CONF.write_text(
            f'[os_vif_ovs]\novsdb_connection = {switch.connection}\n'
        )
        rules = firewall.Firewall()
        present = 0
        for port_count in PORT_COUNTS:
            rules.apply(
                firewall.Port(each, 'net', bulk_ports.MAC, ['192.0.2.1'], [])
                for each in bulk_ports.add(
                    switch, 'internal', port_count - present
                )
            )
            present = port_count
            samples = [time_status(port_count) for _ in range(ROUNDS)]
            times_s.append(statistics.median(samples))
            print(
                f'{port_count:4} ports: {times_s[-1]:.2f} s '
                f'({min(samples):.2f} to {max(samples):.2f})',
                flush=True,
            )
    empty, half, full = times_s
    growth = (full - half) / (half - empty)
    print(f'The second half of the ports cost {growth:.2f} of the first')
    return 0 if full < MAX_S and growth <= MAX_GROWTH else 1


if __name__ == '__main__':
    sys.exit(main())
