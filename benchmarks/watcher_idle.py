# SPDX-License-Identifier: Apache-2.0
"""The CPU time of an idle watcher, and of all that it starts."""

import argparse
from collections.abc import Iterator
import pathlib
import time

from oslo_config import cfg
import psutil
from vif_plug_ovs import ovs

from benchmarks.harness import figures
from benchmarks.harness import labs
from os_vif_internalport import conf
from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import switch as switch_
from os_vif_internalport.operate import service
from os_vif_internalport.operate import watcher

LAB = labs.USERSPACE
PORT_COUNT = 200
# The watcher's longest cycle, in which it counts the ports once.
SECONDS = 660
MAX_PERCENT = 0.2
METRICS = pathlib.Path('/run/internalport.prom')


def cpu_s() -> float:
    us = psutil.Process()
    return sum(sum(p.cpu_times()[:4]) for p in (us, *us.children(True)))


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    port_count, settle_s, seconds = (
        (5, 10, 10) if args.quick else (PORT_COUNT, 70, SECONDS)
    )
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
            for each in bulk_ports.add(switch, 'internal', port_count)
        )
        watcher.Watcher(conf.read()).start()
        time.sleep(settle_s)
        before_s = cpu_s()
        time.sleep(seconds)
        percent = 100 * (cpu_s() - before_s) / seconds
    if time.time() - METRICS.stat().st_mtime > 120:
        raise figures.CannotMeasureError('the watcher had stopped')
    yield figures.Figure(
        f'Of a core, beside {port_count} ports',
        percent,
        '%',
        figures.under(MAX_PERCENT),
    )
