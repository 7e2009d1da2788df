# SPDX-License-Identifier: Apache-2.0
"""Time a restart of ovs-vswitchd with 500 ports of each kind.

python -m os_vif_internalport.bench.lab --clock instruction -- \\
    python benchmarks/switch_restart.py
"""

import pathlib
import time

from os_vif_internalport.bench.lab import crowd
from os_vif_internalport.bench.lab import switch as switch_

PORT_COUNT = 500


def time_start(switch: switch_.Switch) -> float:
    start = time.monotonic()
    switch.vswitchd.start()
    elapsed_s = time.monotonic() - start
    if switch.vsctl('find', 'Interface', 'ofport<1'):
        raise SystemExit('A port has not come back')
    return elapsed_s


def main() -> None:
    for kind in ('veth', 'internal'):
        with switch_.Switch(f'/run/{kind}') as switch:
            crowd.add(switch, kind, PORT_COUNT)
            switch.vswitchd.stop()
            plain_s = time_start(switch)
            process = pathlib.Path(f'/proc/{switch.vswitchd.pid}')
            switch.appctl('exit', '--cleanup')
            while process.exists():
                time.sleep(1)
            print(
                f'{PORT_COUNT} {kind} ports: a start takes {plain_s:.1f} s, '
                f'and {time_start(switch):.1f} s without the datapath',
                flush=True,
            )


if __name__ == '__main__':
    main()
