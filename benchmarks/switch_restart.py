# SPDX-License-Identifier: Apache-2.0
"""Time the start of ovs-vswitchd with 500 ports of each kind.

python -m os_vif_internalport.bench.lab --clock instruction -- \\
    python benchmarks/switch_restart.py
"""

import time

from os_vif_internalport.bench.lab.network import switch as switch_
from os_vif_internalport.bench.lab.sandbox import programs

PORT_COUNT = 500


def time_start(switch: switch_.Switch) -> float:
    switch.vswitchd.stop()
    start = time.monotonic()
    switch.vswitchd.start()
    elapsed_s = time.monotonic() - start
    attached = switch.vsctl(
        '--bare', '--columns=name', 'find', 'Interface', 'ofport>0'
    )
    if len(attached.split()) != PORT_COUNT + 1:
        raise SystemExit('A port has not come back')
    return elapsed_s


def measure(switch: switch_.Switch, kind: str) -> None:
    switch.vswitchd.stop()
    names = [f'{kind[0]}{number}' for number in range(PORT_COUNT)]
    if kind == 'veth':
        programs.ip(
            *(f'link add {n} up type veth peer name p{n}' for n in names)
        )
    columns = (
        'type=system' if kind == 'veth' else 'type=internal mtu_request=1450'
    )
    rows = (
        f'-- add-port br-int {n} -- set Interface {n} {columns}' for n in names
    )
    switch.vsctl('--no-wait', 'add-br', 'br-int', *' '.join(rows).split())
    print(
        f'{PORT_COUNT} {kind} ports: a start takes {time_start(switch):.1f} s '
        f'without the datapath, and {time_start(switch):.1f} s with it',
        flush=True,
    )


def main() -> None:
    with switch_.Switch('/run/veth') as switch:
        measure(switch, 'veth')
    programs.ip(
        *(f'link set v{n} group 1' for n in range(PORT_COUNT)),
        'link delete group 1',
    )
    # Removing internal ports takes long, and ends with the lab anyway.
    switch = switch_.Switch('/run/internal')
    switch.start()
    measure(switch, 'internal')


if __name__ == '__main__':
    main()
