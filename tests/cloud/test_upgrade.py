# SPDX-License-Identifier: Apache-2.0
"""From the last release to this one, and on to Neutron's native firewall."""

import contextlib
import pathlib

import fixtures

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import probe as probe_

HOST = cloud.COMPUTE2
CHECKOUT = pathlib.Path(__file__).parents[2]
RELEASE = '36d3ddc'
SERVICES = ('nova-compute', cloud.AGENT)

# Kills itself as the agent is about to see the new row come back.
CUT_SHORT = """
import os, sys
from os_vif_internalport.cmd import internalport
from os_vif_internalport.wiring import steps
steps.renew_row = lambda *_: steps.Step('die', lambda host: os._exit(9))
internalport.main(['convert', '--to', 'veth', '--port', sys.argv[1]])
"""


class LastRelease(fixtures.Fixture):
    """Its code comes first on the host's path. Its entry points are ours."""

    def _setUp(self):
        site = HOST.output(
            'python', '-c', 'import site; print(*site.getsitepackages()[:1])'
        )
        package = f'{site}/os_vif_internalport'
        HOST.run(
            *('bash', '-ec', '-o', 'pipefail'),
            f"git -c 'safe.directory=*' -C {CHECKOUT} archive {RELEASE} "
            f'os_vif_internalport | tar -xC {site}',
        )
        HOST.run(
            *('install', '-D', '/dev/stdin'),
            f'{package}/iptables/driver/indexed.py',
            stdin='from os_vif_internalport.neutron.firewall import *',
        )
        self.addCleanup(HOST.service, 'restart', *SERVICES)
        self.addCleanup(HOST.run, 'rm', '-r', package)
        HOST.service('restart', *SERVICES)


@cloud.full_only
@cloud.index_only
class UpgradeTest(cloud.TestCase):
    def test_nothing_leaks_or_drops_with_a_port_left_half_converted(self):
        release = self.enterContext(contextlib.ExitStack())
        release.enter_context(LastRelease())
        self.assertNotIn('explain', HOST.output('internalport', '--help'))
        guests = [self.useFixture(cloud.Guest(HOST)) for _ in range(2)]
        whole, half = (guest.port for guest in guests)
        sessions = [*map(self.open_connection, guests)]
        with probe_.Probe(whole, half) as probe:
            done = HOST.run('python', '-c', CUT_SHORT, half.id, check=False)
            self.assertEqual(9, done.returncode, done.stdout + done.stderr)
            self.assertIn(
                f'-i {cloud.device("qbr", half)} -m comment --comment intern',
                HOST.output('iptables-save'),
            )

            release.close()

            done = HOST.run('internalport', 'status', check=False)
            self.assertIn('half-converted', done.stdout)
            for assert_alive in sessions:
                assert_alive()
            HOST.run('internalport', 'repair')
            HOST.run('internalport', 'check', '--switched')
            probe.wait_until_passing()
        self.assert_filtered(probe)
        for assert_alive in sessions:
            assert_alive()
        self.assert_plugged(HOST, whole, 'internal')
        self.assert_plugged(HOST, half, 'veth')
        self.assertEqual(1, HOST.output('iptables-save').count('-guard'))


@cloud.full_only
class NativeFirewallTest(cloud.TestCase):
    def test_the_guides_way_leaves_a_running_guest_filtered(self):
        guest = self.useFixture(cloud.Guest(HOST))
        self.useFixture(configured.StockFirewall(HOST))
        HOST.run('internalport', 'convert', '--to', 'veth')
        self.useFixture(configured.StockHost(HOST))
        native = ('securitygroup', 'firewall_driver', 'openvswitch')
        self.useFixture(configured.AgentOption(HOST, *native))
        self.addCleanup(guest.delete)
        cloud.wait_until(
            lambda: not HOST.has_rules(guest.port), 'iptables has let it go'
        )
        guest.wait_for_ssh()
        with probe_.Probe(guest.port) as probe:
            cloud.wait_until(lambda: probe.passed > 200, 'the probe passes')
        self.assert_filtered(probe)
