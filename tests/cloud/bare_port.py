# SPDX-License-Identifier: Apache-2.0
"""Plugs or unplugs a Neutron port that has no guest, on this host.

Usage: python -m tests.cloud.bare_port plug|skip|unplug KIND,ID,MAC...

"skip" plugs them, and has Neutron's agent skip them. Its replica of OVSDB may
lag behind its "ovsdb-client monitor". We cannot make it lag, so we take the
ofport away again, and keep that from the monitor. The agent sees the same.
"""

import contextlib
import pathlib
import sys
import time
import types

import os_vif
from oslo_config import cfg
from oslo_privsep import priv_context
from vif_plug_ovs import ovs
from vif_plug_ovs import privsep as stock_privsep

from os_vif_internalport.kernel import privileged
from tests import compute_host
from tests import ports
from tests.cloud import cloud

PLUGINS = {'veth': 'ovs', 'internal': 'internalport'}


def load_plugins():
    for context in (privileged.context, stock_privsep.vif_plug):
        context.start(priv_context.Method.FORK)
    ovs.OvsPlugin.load('ovs')
    for name, value in (
        ('ovsdb_connection', 'unix:/run/openvswitch/db.sock'),
        ('isolate_vif', True),
    ):
        cfg.CONF.set_override(name, value, 'os_vif_ovs')
    os_vif.initialize()


def describe(port_id, mac):
    port = ports.Port(port_id, datapath='netdev')
    port.vif.address = mac
    return port


def service_pid(name):
    return int(pathlib.Path(f'/run/services/{name}.pid').read_text())


def paused(pid):
    return compute_host.paused(types.SimpleNamespace(pid=pid))


def vsctl(*words):
    # To wait would be to have ovs-vswitchd write the ofports again.
    return compute_host.run('ovs-vsctl', '--no-wait', *words)


def plug(kinds):
    for port, kind in kinds.items():
        port.plug(PLUGINS[kind])


def unplug(kinds):
    for port, kind in kinds.items():
        port.unplug(PLUGINS[kind])


def skip(kinds):
    agent = service_pid(cloud.AGENT)
    monitor = int(compute_host.run('pgrep', f'-P{agent}', 'ovsdb-client'))
    host = cloud.Host(compute_host.run('hostname').strip())
    with contextlib.ExitStack() as stack:
        # Its watcher would have the ofport put back at once.
        stack.enter_context(paused(service_pid('nova-compute')))
        with paused(agent):
            log = stack.enter_context(host.agent_log.open(errors='replace'))
            log.seek(0, 2)
            plug(kinds)
            time.sleep(1)
            stack.enter_context(paused(monitor))
            for port, kind in kinds.items():
                row = port.qvb if kind == 'internal' else port.qvo
                ofport = vsctl('get', 'Interface', row, 'ofport').strip()
                vsctl('clear', 'Interface', row, 'ofport')
                stack.callback(
                    vsctl, 'set', 'Interface', row, f'ofport={ofport}'
                )
        logged = ''

        def has_handled_them():
            nonlocal logged
            logged += log.read()
            return 'Configuration for devices' in logged

        cloud.wait_until(has_handled_them, 'the agent has polled', poll_s=0.1)


if __name__ == '__main__':
    load_plugins()
    action, *named = sys.argv[1:]
    fields = (each.split(',') for each in named)
    {'plug': plug, 'skip': skip, 'unplug': unplug}[action](
        {describe(port_id, mac): kind for kind, port_id, mac in fields}
    )
