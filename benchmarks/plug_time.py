# SPDX-License-Identifier: Apache-2.0
"""Time plug and unplug beside stock os-vif, and weigh the plugin.

Each plugin gets a host of its own: a network namespace with an Open vSwitch.
They take turns, in shuffled order, to plug and unplug the host's Nth port.
"""

import argparse
from collections.abc import Iterator
import os
import pathlib
import random
import signal
import time
import uuid

import os_vif
from os_vif import objects
from oslo_config import cfg
from oslo_privsep import priv_context
from pyroute2 import netns
from vif_plug_ovs import ovs
from vif_plug_ovs import privsep as stock_privsep

from benchmarks.harness import figures
from benchmarks.harness import labs
from benchmarks.harness import rounds
from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import switch
from os_vif_internalport.bench.lab.sandbox import clock
from os_vif_internalport.bench.lab.sandbox import programs

LAB = labs.INSTRUCTION_CLOCK
PLUGINS = ('ovs', 'internalport')
#: Each operation, and the bound on its time over stock's.
OPERATIONS = {
    'plug': figures.at_most(1),
    'replug': None,
    'unplug': figures.at_most(1),
}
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
        from os_vif_internalport.kernel import privileged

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
    hosts: dict[str, rounds.Worker], port_count: int, count: int
) -> Iterator[figures.Figure]:
    for host in hosts.values():
        host.call(fill, port_count - 1)
        host.call(time_one_port)  # Connects, and warms caches.
    taken = rounds.paired(
        hosts, lambda p, _: hosts[p].call(time_one_port), count, port_count
    )
    for index, (operation, bound) in enumerate(OPERATIONS.items()):
        stock, ours = ([ms[index] for ms in taken[each]] for each in PLUGINS)
        name = f'Port {port_count}, {operation}'
        yield figures.median(f'{name}, stock', stock, 'ms')
        yield figures.median(f'{name}, ours', ours, 'ms')
        yield rounds.ratio(f'{name}, ours over stock', ours, stock, bound)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--ports', type=int, nargs='+', default=[1, 200])
    parser.add_argument('--rounds', type=int, default=6)


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    objects.register_all()
    hosts = {plugin: rounds.Worker(Host, plugin) for plugin in PLUGINS}
    for port_count in [1] if args.quick else sorted(args.ports):
        yield from compare(hosts, port_count, 2 if args.quick else args.rounds)
    yield figures.Figure(
        'Added by loading and using the plugin',
        hosts['internalport'].call(growth_mb),
        'MB',
        figures.under(MAX_MEMORY_MB),
    )
    for host in hosts.values():
        host.shutdown()
