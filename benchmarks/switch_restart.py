# SPDX-License-Identifier: Apache-2.0
"""Time the start of ovs-vswitchd with 500 ports of each kind.

python -m os_vif_internalport.bench.lab --clock instruction -- \\
    python benchmarks/switch_restart.py
"""

import time

from os_vif_internalport.bench.lab.network import switch as switch_
from os_vif_internalport.bench.lab.sandbox import programs

NAMES = [f'port{number}' for number in range(500)]
MAX_RATIO_AT_BOOT = 3


def add_rows(switch: switch_.Switch, columns: str) -> None:
    switch.vswitchd.stop()
    rows = (
        f'-- add-port br-int {n} -- set Interface {n} {columns}' for n in NAMES
    )
    switch.vsctl('--no-wait', 'add-br', 'br-int', *' '.join(rows).split())


def time_start(switch: switch_.Switch, case: str, ports: int) -> float:
    switch.vswitchd.stop()
    start = time.monotonic()
    switch.vswitchd.start()
    elapsed_s = time.monotonic() - start
    attached = switch.vsctl(
        '--bare', '--columns=name', 'find', 'Interface', 'ofport>0'
    )
    if len(attached.split()) != ports + 1:
        raise SystemExit(f'{case}: the bridge does not have {ports} ports')
    print(f'{case}: {elapsed_s:.1f} s', flush=True)
    return elapsed_s


def main() -> int:
    # A veth outlives a reload of the module, but not a boot.
    with switch_.Switch('/run/boot') as switch:
        add_rows(switch, 'type=system')
        veth_s = time_start(switch, 'Veths, at a boot', 0)
    programs.ip(
        *(f'link add {n} up group 1 type veth peer name {n}p' for n in NAMES)
    )
    with switch_.Switch('/run/veth') as switch:
        add_rows(switch, 'type=system')
        time_start(switch, 'Veths, at a reload', len(NAMES))
        time_start(switch, 'Veths, at a restart', len(NAMES))
    programs.ip('link delete group 1')

    # Removing internal ports takes long, and ends with the lab anyway.
    switch = switch_.Switch('/run/internal')
    switch.start()
    add_rows(switch, 'type=internal mtu_request=1450')
    internal_s = time_start(
        switch, 'Internal ports, at a boot or a reload', len(NAMES)
    )
    time_start(switch, 'Internal ports, at a restart', len(NAMES))
    return internal_s >= MAX_RATIO_AT_BOOT * veth_s


if __name__ == '__main__':
    raise SystemExit(main())
