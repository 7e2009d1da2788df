# SPDX-License-Identifier: Apache-2.0
"""The ``internalport`` command, run as an operator runs it."""

import json
import pathlib
import shutil
import subprocess
import sys

import fixtures

from os_vif_internalport.bench.lab.network import firewall
from tests import compute_host

PROGRAM = pathlib.Path(sys.executable).with_name('internalport')


class TestCase(compute_host.TestCase):
    """A host with Neutron's firewall rules, but without its agent."""

    firewall_driver = firewall.STOCK
    may_be_guarded = True

    def setUp(self):
        super().setUp()
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.write_nova_conf()
        self.firewall = self.enterContext(
            firewall.Firewall(self.firewall_driver)
        )

    def write_nova_conf(self, driver='internalport.InternalPortDriver'):
        (self.folder / 'nova.conf').write_text(
            f'[DEFAULT]\ncompute_driver = {driver}\n'
            f'[os_vif_ovs]\novsdb_connection = {self.switch.connection}\n'
            'ovs_vsctl_timeout = 3\n'
        )

    def bound_port(self, kind='internal', *, filtered=True, **kwargs):
        port = self.port(**kwargs)
        port.plug('internalport' if kind == 'internal' else 'ovs')
        port.row = port.qvb if kind == 'internal' else port.qvo
        self.switch.vsctl('set', 'Port', port.row, 'tag=7')
        if filtered:
            self.firewall.apply(
                [firewall.Port(port.id, 'net', port.mac, ['192.0.2.1'], [])]
            )
        return port

    def internalport(self, arguments, status=0, **kwargs):
        done = subprocess.run(
            [PROGRAM, *arguments.split(), '--config-file', 'nova.conf'],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
            **kwargs,
        )
        self.assertEqual(status, done.returncode, done.stdout + done.stderr)
        self.assertNotIn('Traceback', done.stderr)
        return done

    def without_iptables(self):
        """Return the options that run the command where it has none."""
        (self.folder / 'ovs-ofctl').symlink_to(shutil.which('ovs-ofctl'))
        return {'env': {'PATH': str(self.folder)}}

    def listing(self, arguments, key, status=0, **kwargs):
        done = self.internalport(f'{arguments} -f json', status, **kwargs)
        return {row[key]: row for row in json.loads(done.stdout)}
