# SPDX-License-Identifier: Apache-2.0
"""A compute host in the lab, for a test to plug ports into.

Tests look at it through ``ip`` and ``ovs-vsctl``, never through our code.
"""

import contextlib
import functools
import json
import os
import pathlib
import signal
import subprocess
import time

import fixtures
import os_vif
from oslo_config import fixture as config_fixture
from oslo_privsep import priv_context
import testtools
from vif_plug_ovs import ovs
from vif_plug_ovs import privsep as stock_privsep

from os_vif_internalport.bench.lab.network import switch
from os_vif_internalport.iptables import live
from os_vif_internalport.kernel import privileged
from tests import ports


def run(*argv):
    return subprocess.run(
        argv, check=True, stdout=subprocess.PIPE, text=True, timeout=120
    ).stdout


def ip(command):
    return run('ip', *command.split())


def links():
    found = json.loads(ip('-json -details link show'))
    return {link['ifname']: link for link in found}


def sysctl(family, device, key):
    path = pathlib.Path('/proc/sys/net', family, 'conf', device, key)
    return path.read_text().strip()


@contextlib.contextmanager
def paused(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


@contextlib.contextmanager
def on_one_cpu():
    """On one CPU, frames keep their order."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(before)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _decoded(value):
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind == 'set':
        return [_decoded(member) for member in content]
    return dict(content) if kind == 'map' else content


@functools.cache
def _shared_switch():
    """One for the process: the stock plugin keeps its first connection."""
    started = switch.Switch('/run/test-switch')
    started.start()
    _add_integration_bridge(started)
    return started


def _add_integration_bridge(to):
    to.vsctl(
        *('add-br', 'br-int', '--', 'set', 'Bridge', 'br-int'),
        f'datapath_type={to.datapath_type}',
    )


class HardwareOffload(fixtures.Fixture):
    def __init__(self, of_switch):
        self._vsctl = of_switch.vsctl

    def _setUp(self):
        column = ('Open_vSwitch', '.', 'other_config')
        self.addCleanup(self._vsctl, 'remove', *column, 'hw-offload')
        self._vsctl('add', *column, 'hw-offload=True')


class TestCase(testtools.TestCase):
    """Gives each test a running Open vSwitch with an empty ``br-int``."""

    #: Looking for the host's guard after each test is slow in the lab VM.
    may_be_guarded = False

    def setUp(self):
        super().setUp()
        self.log = self.useFixture(fixtures.FakeLogger())
        self.conf = self.useFixture(config_fixture.Config())
        self.start_privsep()
        self.switch = _shared_switch()
        ovs.OvsPlugin.load('ovs')  # This registers its options.
        self.configure(ovsdb_connection=self.switch.connection)
        os_vif.initialize()
        self._at_start = self._contents()
        self.addCleanup(self._empty)

    def enterContext(self, manager):
        """Python 3.9 lacks it."""
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        return stack.enter_context(manager)

    def start_privsep(self):
        # Forking drops the same capabilities as the helper would, and saves
        # the lab VM a minute of imports.
        for context in (privileged.context, stock_privsep.vif_plug):
            if context.channel is None:
                context.start(priv_context.Method.FORK)

    def configure(self, link_type=None, **stock_options):
        self.conf.config(group='os_vif_ovs', **stock_options)
        if link_type:
            self.conf.config(group='os_vif_internalport', link_type=link_type)

    def remove_integration_bridge(self):
        self.switch.vsctl('del-br', 'br-int')
        self.addCleanup(_add_integration_bridge, self.switch)

    def attach_tap(self, port):
        """Do as libvirt does."""
        ip(f'tuntap add {port.tap} mode tap')
        mtu = port.vif.network.mtu
        ip(f'link set {port.tap} mtu {mtu} master {port.qbr}')
        ip(f'link set {port.tap} up')
        return port

    def eventually(self, assertion, *args, timeout_s=90):
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            with contextlib.suppress(AssertionError, KeyError, OSError):
                return assertion(*args)
            time.sleep(0.5)
        return assertion(*args)

    def port(self, port_id=None, **kwargs):
        kwargs.setdefault('datapath', self.switch.datapath_type)
        return ports.Port(port_id, **kwargs)

    def table(self, name):
        listing = json.loads(self.switch.vsctl('--format=json', 'list', name))
        return [
            dict(zip(listing['headings'], map(_decoded, row)))
            for row in listing['data']
        ]

    def row(self, table, name):
        [row] = [row for row in self.table(table) if row['name'] == name]
        return row

    def notes(self):
        return self.table('Open_vSwitch')[0]['external_ids']

    def remove_datapath(self):
        """Stop ovs-vswitchd, and have it delete its devices first."""
        process = pathlib.Path(f'/proc/{self.switch.vswitchd.pid}')
        self.switch.appctl('exit', '--cleanup')
        for _ in range(600):
            if not process.exists():
                return
            time.sleep(0.1)
        self.fail('ovs-vswitchd did not exit')

    def reboot(self):
        """Lose every device, as a reboot does, and keep the database."""
        self.remove_datapath()
        self._delete_devices()
        self.switch.start()

    def assertWired(self, port, kind='internal'):
        devices = links()
        mtu = port.vif.network.mtu
        name = port.qvb if kind == 'internal' else port.qvo
        [row] = [
            row
            for row in self.table('Interface')
            if row['external_ids'].get('iface-id') == port.id
        ]
        self.assertEqual(name, row['name'])
        self.assertEqual('internal' if kind == 'internal' else '', row['type'])
        self.assertGreater(row['ofport'] or 0, 0)
        self.assertEqual(port.mac, row['external_ids']['attached-mac'])
        self.assertEqual(
            port.vif.network.bridge,
            self.switch.vsctl('port-to-br', name).strip(),
        )
        self.assertEqual(kind == 'veth', port.qvo in devices)
        self.assertEqual(port.qbr, devices[port.qvb].get('master'))
        for device in {port.qbr, port.qvb, name}:
            self.assertIn('UP', devices[device]['flags'], device)
            self.assertEqual(mtu, devices[device]['mtu'], device)
            self.assertNotEqual(port.mac, devices[device]['address'])
        bridge = devices[port.qbr]['linkinfo']['info_data']
        for setting in ('ageing_time', 'stp_state', 'mcast_snooping'):
            self.assertEqual(0, bridge[setting], setting)
        self.assertIsolated(port.qbr)
        if kind == 'internal':
            self.assertIsolated(port.qvb)

    def assertIsolated(self, device):
        self.assertEqual('1', sysctl('ipv6', device, 'disable_ipv6'), device)
        self.assertEqual('1', sysctl('ipv4', device, 'arp_ignore'), device)
        self.assertEqual('2', sysctl('ipv4', device, 'arp_announce'), device)

    def assertNothingLeft(self):
        self.assertEqual(self._at_start, self._contents())

    def _contents(self):
        contents = {'devices': set(links())}
        for name in ('Port', 'QoS'):
            contents[name] = {row['_uuid'] for row in self.table(name)}
        return contents

    def _empty(self):
        vsctl = self.switch.vsctl
        commands = ['clear Open_vSwitch . external_ids']
        for name in vsctl('list-ports', 'br-int').split():
            commands.append(f'del-port {name}')
        for name in set(vsctl('list-br').split()) - {'br-int'}:
            commands.append(f'del-br {name}')
        vsctl(*' -- '.join(commands).split())
        vsctl('--no-wait', '--all', 'destroy', 'QoS')
        self._delete_devices()
        if self.may_be_guarded:
            live.lift_guard()

    def _delete_devices(self):
        while extra := links().keys() - self._at_start['devices']:
            ip(f'link delete {extra.pop()}')
