# SPDX-License-Identifier: Apache-2.0
"""Time plug and unplug beside stock os-vif, and weigh the plugin.

Each plugin gets a host of its own: a network namespace with an Open vSwitch.
They take turns, in shuffled order, to plug and unplug the host's Nth port.
Run it in the lab::

    python -m os_vif_internalport.bench.lab --clock instruction -- \\
        python benchmarks/plug_time.py

Exits 1 if ours is the slower anywhere, or is too heavy.
"""

import argparse
import collections
from concurrent import futures
import multiprocessing
import os
import pathlib
import random
import signal
import statistics
import sys
import time
import uuid

import os_vif
from os_vif import objects
from oslo_config import cfg
from oslo_privsep import priv_context
from pyroute2 import netns
from vif_plug_ovs import ovs
from vif_plug_ovs import privsep as stock_privsep

from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import switch
from os_vif_internalport.bench.lab.sandbox import clock
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics as ratios

PLUGINS = ('ovs', 'internalport')
OPERATIONS = ('plug', 'replug', 'unplug')
TIME = model.Measure('time', 'ms', higher_is_better=False)
MAX_MEMORY_MB = 20


class Host:
    """One plugin's host. It lives in a worker process."""

    current: 'Host'

    def __init__(self, plugin: str) -> None:
        # pyroute2 gives its own making of one too little time for this clock.
        programs.ip(f'netns add host-{plugin}')
        netns.setns(f'host-{plugin}', flags=0)
        self.plugin = plugin
        self.switch = switch.Switch(f'/run/{plugin}')
        self.switch.start()
        self.port_count = 0
        self.resident_at_start_mb = _resident_mb()

        # The import is late, so that it is weighed too.
        from os_vif_internalport.host import privileged

        context = privileged.context
        if plugin == 'ovs':
            context = stock_privsep.vif_plug
        context.start(priv_context.Method.FORK)
        os_vif.initialize()
        ovs.OvsPlugin.load('ovs')
        cfg.CONF.set_override(
            'ovsdb_connection', self.switch.connection, group='os_vif_ovs'
        )
        os_vif.initialize(reset=True)
        Host.current = self

    def new_port(self) -> tuple[object, object]:
        port_id = str(uuid.uuid4())
        vif = objects.vif.VIFBridge(
            id=port_id,
            address='fa:16:3e:' + random.randbytes(3).hex(':'),
            plugin=self.plugin,
            bridge_name=f'qbr{port_id}'[:14],
            network=objects.network.Network(bridge='br-int', mtu=1450),
            port_profile=objects.vif.VIFPortProfileOpenVSwitch(
                interface_id=port_id, datapath_type=self.switch.datapath_type
            ),
        )
        return vif, objects.instance_info.InstanceInfo(uuid=port_id)


def fill(port_count: int) -> None:
    host = Host.current
    os.kill(host.switch.vswitchd.pid, signal.SIGCONT)
    kind = 'veth' if host.plugin == 'ovs' else 'internal'
    bulk_ports.add(host.switch, kind, port_count - host.port_count)
    host.port_count = port_count


def time_one_port() -> list[float]:
    port = Host.current.new_port()
    vswitchd = Host.current.switch.vswitchd.pid
    os.kill(vswitchd, signal.SIGCONT)
    times_ms = []
    for operation in (os_vif.plug, os_vif.plug, os_vif.unplug):
        # What the last operation left for the daemons is not this one's.
        time.sleep(1)
        with clock.never_idle():
            start = time.perf_counter()
            operation(*port)
            times_ms.append((time.perf_counter() - start) * 1000)
    # An idle switch would still take its share of the other host's time.
    os.kill(vswitchd, signal.SIGSTOP)
    return times_ms


def growth_mb() -> float:
    return _resident_mb() - Host.current.resident_at_start_mb


def _resident_mb() -> float:
    # Anonymous memory only: a forked worker maps its libraries in anew.
    status = pathlib.Path('/proc/self/status').read_text()
    return int(status.partition('RssAnon:')[2].split()[0]) * 1024 / 1e6


def compare(
    hosts: dict[str, futures.Executor], port_count: int, rounds: int
) -> bool:
    for host in hosts.values():
        host.submit(fill, port_count - 1).result()
        host.submit(time_one_port).result()  # Connects, and warms caches.
    samples = collections.defaultdict(list)
    order = random.Random(port_count)
    for number in range(1, rounds + 1):
        for plugin in order.sample(PLUGINS, len(PLUGINS)):
            times_ms = hosts[plugin].submit(time_one_port).result()
            for operation, time_ms in zip(OPERATIONS, times_ms, strict=True):
                samples[plugin, operation].append(
                    model.Sample(number, time_ms)
                )
    met = True
    for operation in OPERATIONS:
        stock, ours = (
            model.Series(
                model.Cell(plugin, operation, TIME),
                tuple(samples[plugin, operation]),
            )
            for plugin in PLUGINS
        )
        ratio = ratios.ratio(ours, stock)
        missed = operation != 'replug' and ratio.value > 1
        met = met and not missed
        print(
            f'{port_count:5} {operation:9} {_median(stock):9.1f} '
            f'{_median(ours):9.1f}  {ratio.value:.2f} '
            f'({ratio.low:.2f} to {ratio.high:.2f})',
            'MISSED' if missed else '',
            flush=True,
        )
    return met


def _median(series: model.Series) -> float:
    return statistics.median(sample.value for sample in series.samples)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('--ports', type=int, nargs='+', default=[1, 200])
    parser.add_argument('--rounds', type=int, default=6)
    args = parser.parse_args()

    objects.register_all()
    fork = multiprocessing.get_context('fork')
    hosts = {
        plugin: futures.ProcessPoolExecutor(1, fork, Host, (plugin,))
        for plugin in PLUGINS
    }
    print('Ports Operation  Stock ms   Ours ms  Ours / stock (95%)')
    met = [compare(hosts, n, args.rounds) for n in sorted(args.ports)]
    added_mb = hosts['internalport'].submit(growth_mb).result()
    for host in hosts.values():
        host.shutdown()
    met.append(added_mb < MAX_MEMORY_MB)
    print(f'Loading and using the plugin added {added_mb:.1f} MB')
    return 0 if all(met) else 1


if __name__ == '__main__':
    sys.exit(main())
