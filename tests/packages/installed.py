# SPDX-License-Identifier: Apache-2.0
"""What test_deb.py and test_rpm.py run on their compute host, in its lab.

Python, Neutron, Nova and Open vSwitch are Debian's, and so are the settings.
"""

import contextlib
import functools
import importlib
import os
import pathlib
import subprocess
import sys

import fixtures

from os_vif_internalport.bench.lab.network import switch
from tests.bpf import agent
from tests.bpf import case
from tests.bpf import host

NAME = 'python3-os-vif-internalport'
AGENT_CONF = pathlib.Path('/etc/neutron/plugins/ml2/openvswitch_agent.ini')
NOVA_CONF = pathlib.Path('/etc/nova/nova-compute.conf')
INDEXED = 'iptables_hybrid_indexed'
COMMAND = pathlib.Path('/usr/bin/internalport')


def as_installed_now():
    """For ``prepare``: a fork has the modules from before the upgrade."""
    for name in [*sys.modules]:
        if name.startswith('os_vif_internalport'):
            del sys.modules[name]
    importlib.invalidate_caches()
    agent.as_deployed()


def append(path, section, line):
    with path.open('a') as file:
        file.write(f'\n[{section}]\n{line}\n')


class Life:
    """A package from its first use to its removal."""

    def shell(self, script, **variables):
        with self.host.inside():
            return subprocess.run(
                script,
                shell=True,
                env=os.environ | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )

    def succeed(self, script, **variables):
        done = self.shell(script, **variables)
        self.assertEqual(0, done.returncode, done.stdout)
        return done.stdout

    def assertStays(self, reason):
        done = self.shell(self.remove)
        self.assertNotEqual(0, done.returncode, done.stdout)
        self.assertIn(reason, done.stdout)
        self.succeed('internalport --version')

    def start_agent(self, driver):
        append(AGENT_CONF, 'securitygroup', f'firewall_driver = {driver}')
        self.host.start_agent(driver, self.cloud, prepare=as_installed_now)

    def start_switch(self):
        folder = self.useFixture(fixtures.TempDir()).path
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        with self.host.inside():
            running = stack.enter_context(switch.Switch(folder))
        connection = f'ovsdb_connection = {running.connection}'
        append(NOVA_CONF, 'os_vif_ovs', connection)

    def test_it_filters_is_upgraded_and_goes_only_after_the_roll_back(self):
        select_in_nova = functools.partial(append, NOVA_CONF, 'DEFAULT')
        self.start_agent(host.BPF)
        self.assertFiltered()
        connections = self.connect_both_ways()

        version = self.succeed('internalport --version')
        self.succeed(self.upgrade)
        self.assertNotEqual(version, self.succeed('internalport --version'))
        self.assertGoOn(*connections)
        self.start_agent(host.BPF)
        self.assertFiltered()
        self.assertGoOn(*connections)

        self.assertStays('it needs ovsdb')
        self.start_switch()
        self.assertStays('the BPF firewall holds ports')
        self.assertFiltered()
        self.assertGoOn(*connections)
        self.start_agent(host.STOCK)
        self.assertStays('the BPF firewall holds ports')
        self.succeed('internalport leave')
        select_in_nova('compute_driver = internalport.InternalPortDriver')
        self.assertStays('nova-compute would not start')
        select_in_nova('compute_driver = libvirt.LibvirtDriver')
        later = pathlib.Path(self.settings_folder, 'ours.conf')
        later.parent.mkdir(parents=True, exist_ok=True)
        append(later, 'securitygroup', f'firewall_driver = {INDEXED}')
        self.assertStays("Neutron's agent would not start")
        later.unlink()

        self.succeed(self.remove)
        self.assertFalse(COMMAND.exists())
        self.assertFiltered()
        self.assertGoOn(*connections)


class DebTest(Life, case.GuestTestCase):
    filters_bridges = True
    settings_folder = '/etc/neutron/agent.conf.d'
    upgrade = 'apt-get install --yes ./new/*.deb'
    remove = f'apt-get remove --yes {NAME}'


class RpmTest(Life, case.GuestTestCase):
    filters_bridges = True
    settings_folder = '/etc/neutron/conf.d/neutron-openvswitch-agent'
    upgrade = f'rpm --upgrade --nodeps new/{NAME}-*.rpm'
    # A plugin that EL's rpm lacks would hide the network from our scriptlet.
    remove = f'rpm --erase --noplugins {NAME}'
