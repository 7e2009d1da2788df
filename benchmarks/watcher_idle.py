# SPDX-License-Identifier: Apache-2.0
"""Measure the CPU time of an idle watcher, and of all that it starts.

    python -m os_vif_internalport.bench.lab --datapath userspace -- \\
        python benchmarks/watcher_idle.py

Exits 1 if it takes 0.1% of a core.
"""

import pathlib
import sys
import time

from oslo_config import cfg
import psutil
from vif_plug_ovs import ovs

from os_vif_internalport import conf
from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import switch as switch_
from os_vif_internalport.operate import service
from os_vif_internalport.operate import watcher

PORT_COUNT = 200
# The watcher's longest cycle, in which it counts the ports once.
SECONDS = 660
MAX_PERCENT = 0.1
METRICS = pathlib.Path('/run/internalport.prom')


def cpu_s() -> float:
    us = psutil.Process()
    return sum(sum(p.cpu_times()[:4]) for p in (us, *us.children(True)))


def main() -> int:
    ovs.OvsPlugin.load('ovs')  # This registers its options.
    conf.read()
    service.load(['/dev/null']).start_privsep()
    with switch_.Switch('/run/switch') as switch:
        cfg.CONF.set_override(
            'ovsdb_connection', switch.connection, 'os_vif_ovs'
        )
        cfg.CONF.set_override('metrics_file', str(METRICS), conf.GROUP)
        firewall.Firewall().apply(
            firewall.Port(each, 'net', bulk_ports.MAC, ['192.0.2.1'], [])
            for each in bulk_ports.add(switch, 'internal', PORT_COUNT)
        )
        watcher.Watcher(conf.read()).start()
        time.sleep(70)
        before_s = cpu_s()
        time.sleep(SECONDS)
        percent = 100 * (cpu_s() - before_s) / SECONDS
    if time.time() - METRICS.stat().st_mtime > 120:
        sys.exit('The watcher had stopped')
    print(f'Beside {PORT_COUNT} ports it took {percent:.3f}% of a core')
    return 0 if percent < MAX_PERCENT else 1


if __name__ == '__main__':
    sys.exit(main())
