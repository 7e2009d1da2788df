# SPDX-License-Identifier: Apache-2.0
"""The commands on a host that has the firewall alone, and no Nova."""

import importlib.util
import json
import pathlib
import subprocess
import sys

import fixtures
import testtools

from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import switch as switch_
from tests.firewall import cloud as cloud_
from tests.firewall import host as host_
from tests.firewall import test_guard

PROGRAM = pathlib.Path(sys.executable).with_name('internalport')
#: The switch, in the host's process.
STARTED = []
# A later Neutron might have another signature.
UNHOOKED = """
import sys
sys.argv = ['internalport']
from os_vif_internalport.cmd import internalport
from os_vif_internalport.iptables.driver import loader
loader._HOOKS['_modify_rules'].append('more')
sys.exit(internalport.main(['rehearse']))
"""


def run(*argv):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def start_switch(folder):
    switch = switch_.Switch(f'{folder}/switch')
    switch.start()
    bulk_ports.add(switch, 'veth', 0)
    STARTED.append(switch)
    return switch.connection


def add_ports(macs):
    bulk_ports.add_these(STARTED[0], 'veth', macs, 1500)


def stop_switch():
    STARTED.pop().stop()


class AgentAloneTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.assertIsNone(importlib.util.find_spec('nova'))
        self.folder = self.useFixture(fixtures.TempDir(rootdir='/run')).path
        self.host = host_.Remote()
        self.addCleanup(self.host.close)
        connection = self.host.call(start_switch, self.folder)
        self.addCleanup(self.host.call, stop_switch)
        pathlib.Path(self.folder, 'agent.ini').write_text(
            f'[ovs]\novsdb_connection = {connection}\n'
            f'[securitygroup]\nfirewall_driver = {firewall.INDEXED}\n'
        )

    def internalport(self, arguments, status=0):
        option = f'--agent-config-file={self.folder}/agent.ini'
        found, said = self.host.call(run, PROGRAM, *arguments.split(), option)
        self.assertEqual(status, found, said)
        return said

    def failures(self):
        rows = json.loads(self.internalport('check --firewall -f json', 1))
        return [row['check'] for row in rows if row['result'] != 'ok']

    def test_a_drained_host_lacks_only_the_agent(self):
        self.host.load(firewall.INDEXED)
        self.assertEqual(['agent'], self.failures())

    def test_check_status_explain_and_the_metrics(self):
        cloud = test_guard.small_cloud()
        cloud.trusted.clear()
        macs = {port_id: port.mac for port_id, port in cloud.ports.items()}
        self.host.call(add_ports, macs)
        self.host.load(firewall.INDEXED)
        self.host.tell(cloud)
        self.assertEqual(['agent'], self.failures())
        rows = json.loads(self.internalport('status -f json'))
        self.assertEqual(macs.keys(), {row['port'] for row in rows})
        self.assertIn(
            'It is dropped',
            self.internalport(
                f'explain --port {[*macs][0]} --direction ingress --protocol '
                f'tcp --dst-port 22 --address {cloud_.OUTSIDE[4]}'
            ),
        )
        said = self.internalport('metrics')
        self.assertIn('{health="healthy",link="veth"} 2.0', said)
        self.assertIn(f'version="{rows[0]["version"]}"', said)


class RehearseTest(testtools.TestCase):
    def test_this_neutron_is_indexed_and_the_hosts_rules_stay(self):
        before = run('nft', 'list', 'ruleset'), run('ipset', 'save')
        status, said = run(PROGRAM, 'rehearse')
        self.assertEqual(0, status, said)
        self.assertIn('every table is indexed', said)
        self.assertEqual(
            before, (run('nft', 'list', 'ruleset'), run('ipset', 'save'))
        )

    def test_this_neutron_takes_the_bpf_firewall(self):
        status, said = run(PROGRAM, 'rehearse', '--firewall', 'bpf_hybrid')
        self.assertEqual(0, status, said)
        self.assertIn('filters a port both ways', said)

    def test_other_internals_are_named(self):
        status, said = run(sys.executable, '-c', UNHOOKED)
        self.assertEqual(1, status, said)
        self.assertIn('would stay flat: the IptablesManager', said)
