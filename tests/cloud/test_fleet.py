# SPDX-License-Identifier: Apache-2.0
"""The playbooks, and the guide's rescue, beside guests that keep talking."""

import json
import pathlib
import re

import fixtures

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import guide
from tests.cloud import probe as probe_

HERE = pathlib.Path(__file__).parent
CHECKOUT = HERE.parents[1]
CANARY, OTHER = cloud.HOSTS
FILES = (cloud.NOVA_CONF, cloud.AGENT_CONF)
TOO_NEW = '{internalport_oldest: {firewall: neutron=999, link: nova=27}}'

STOCK = f"""
cloud-devstack unstack
crudini --set {FILES[0]} DEFAULT compute_driver libvirt.LibvirtDriver
crudini --set {FILES[1]} securitygroup firewall_driver iptables_hybrid
cloud-package uninstall
cloud-service restart nova-compute {cloud.AGENT}
"""
SWITCHED = f"""
cloud-package install
cloud-devstack stack post-config
cloud-service restart nova-compute {cloud.AGENT}
"""


class NeverSwitched(fixtures.Fixture):
    """Both hosts have none of our settings, and not our package."""

    def _setUp(self):
        self.addCleanup(cloud.on_every_host, SWITCHED)
        for host in cloud.HOSTS:
            self.addCleanup(self._restore, host, self._files(host))
        cloud.on_every_host(STOCK)

    def _files(self, host):
        return {name: host.run('cat', name).stdout for name in FILES}

    def _restore(self, host, files):
        for name, text in files.items():
            host.run('tee', name, stdin=text)
        host.run('rm', '-rf', '/etc/internalport')


class PlaybookTestCase(cloud.TestCase):
    def play(self, name, *options, status=0):
        """Return how many tasks changed something, on each host."""
        done = cloud.run(
            *('ansible-playbook', '-i', str(HERE / 'inventory.yaml')),
            str(CHECKOUT / f'ansible/{name}.yaml'),
            *options,
            check=False,
            timeout_s=900,
        )
        self.assertEqual(status, done.returncode, done.stdout + done.stderr)
        self.said = done.stdout
        counts = re.findall(
            r'(compute.) +: ok=\d+ +changed=(\d+)', done.stdout
        )
        return {host: int(count) for host, count in counts}


# The playbooks restart every service several times.
@cloud.full_only
@cloud.index_only
class PlaybookTest(PlaybookTestCase):
    def state(self, host):
        return host.output(
            *('sh', '-c'),
            f'cat {" ".join(FILES)} /run/services/*; nft list tables; '
            'iptables -S | grep indexed; '
            'ls -d /etc/internalport /run/cloud-venv/bin/internalport; true',
        )

    def assert_links(self, kind):
        for guest, assert_alive in self.guests.items():
            self.assert_plugged(guest.host, guest.port, kind)
            assert_alive()

    def test_it_switches_and_rolls_back_but_stops_at_a_bad_canary(self):
        self.useFixture(NeverSwitched())
        guests = [self.useFixture(cloud.Guest(host)) for host in cloud.HOSTS]
        self.guests = {guest: self.open_connection(guest) for guest in guests}
        unchanged = dict.fromkeys(('compute1', 'compute2'), 0)
        probe = self.enterContext(
            probe_.Probe(*(guest.port for guest in guests), limit_s=1800)
        )

        before = [*map(self.state, cloud.HOSTS)]
        self.assertEqual(unchanged, self.play('switch', '--check'))
        print(*re.findall(r'"((?:HOST|compute.) .*)"', self.said), sep='\n')
        self.assertRegex(self.said, r'compute2 +- +stock +stock +1 +x\d')
        self.play('switch', '-e', TOO_NEW, status=2)
        self.assertIn('is older than OpenStack', self.said)
        self.assertEqual(before, [*map(self.state, cloud.HOSTS)])

        fault = ('sysctl', 'net.bridge.bridge-nf-call-ip6tables={}')
        before = self.state(OTHER)
        CANARY.run(fault[0], fault[1].format(0))
        try:
            self.assertEqual(0, self.play('switch', status=2)[OTHER.name])
        finally:
            CANARY.run(fault[0], fault[1].format(1))
        self.assertIn('bridged traffic bypasses security groups', self.said)
        self.assertEqual(before, self.state(OTHER))
        self.assert_links('veth')

        self.play('switch')
        self.assert_links('internal')
        self.assertIn('internalport: indexed', OTHER.output('iptables-save'))
        self.assertEqual(unchanged, self.play('switch'))
        self.assertIn(
            'internalport_watcher_heartbeat',
            OTHER.output('cat', '/var/lib/nova/internalport.prom'),
        )

        self.play('rollback', '-e', '{internalport_parts: [firewall]}')
        self.assert_links('internal')
        self.assertNotIn('internalport: index', OTHER.output('iptables-save'))

        # As the guide's canary, which was switched by hand.
        CANARY.run('sed', '-i', '/os-vif-internalport/d', cloud.NOVA_CONF)
        network = cloud.api().network
        disabled = self.useFixture(cloud.Guest(OTHER)).port
        network.update_port(disabled.id, is_admin_state_up=False)
        tag = (
            'ovs-vsctl',
            'get',
            'Port',
            cloud.device('qvb', disabled),
            'tag',
        )
        cloud.wait_until(lambda: OTHER.output(*tag) == '4095', 'it is dead')
        with probe_.Probe(disabled) as cut_off:
            self.play('rollback')
            self.assertEqual((0, 0), (cut_off.leaked, cut_off.passed))
            network.update_port(disabled.id, is_admin_state_up=True)
            cut_off.wait_until_passing()
        self.assert_filtered(cut_off)
        self.assert_plugged(OTHER, disabled, 'veth')
        self.assert_links('veth')
        self.assertEqual(
            '', OTHER.output('find', '/var/lib/nova', '-name', '*.prom')
        )
        self.assertEqual(unchanged, self.play('rollback'))
        for host in cloud.HOSTS:
            self.assertNotRegex(
                self.state(host),
                r'InternalPort|indexed|(table \w+ |[nc]/)internalport',
            )
        self.assert_filtered(probe)

    def assert_stays_stock(self, guest, *options):
        """The switch fails, and leaves a working agent with its old files."""
        before = OTHER.output('cat', *FILES)
        self.play('switch', *options, status=2)
        self.assertEqual(before, OTHER.output('cat', *FILES))
        self.assertFalse(OTHER.has_program(guest.port))
        self.assertTrue(OTHER.has_chains(guest.port))
        OTHER.run('internalport', 'check', '--firewall')

    def fail_to_switch(self, guest, *options):
        rule = 'PREROUTING -t raw -p udp --dport 69 -j CT --helper tftp'
        agent = ('cat', f'/run/services/{cloud.AGENT}.pid')
        before = OTHER.output(*agent)
        OTHER.run('iptables', '-A', *rule.split())
        try:
            self.assert_stays_stock(guest, *options)
        finally:
            OTHER.run('iptables', '-D', *rule.split())
        self.assertIn('conntrack helpers are in use', self.said)
        self.assertEqual(before, OTHER.output(*agent))

        # The agent dies, once its programs have taken the port over.
        restart = (
            f'cloud-service restart {cloud.AGENT}; '
            f'if grep -q bpf_hybrid {cloud.AGENT_CONF}; then '
            f'cloud-service stop {cloud.AGENT}; fi'
        )
        dies = json.dumps({'internalport_restart_agent': restart})
        self.assert_stays_stock(guest, *options, '-e', dies)
        self.assertIn('has its former setting again', self.said)

    def test_it_switches_to_bpf_keeps_that_and_comes_back(self):
        self.useFixture(NeverSwitched())
        guest = self.useFixture(cloud.Guest(OTHER))
        assert_alive = self.open_connection(guest)
        options = (
            *('--limit', OTHER.name, '-e'),
            '{internalport_parts: [firewall], internalport_health_tries: 8}',
        )
        choose = ('-e', 'internalport_firewall_driver=bpf_hybrid')
        with probe_.Probe(guest.port, limit_s=1800) as probe:
            self.play('switch', *options, choose[0], choose[1][:-1], status=2)
            self.assertIn('internalport_firewall_driver must be', self.said)
            self.fail_to_switch(guest, *options, *choose)
            assert_alive()
            self.play('switch', *options, *choose)
            self.assertTrue(OTHER.has_program(guest.port))
            assert_alive()
            self.assertEqual({OTHER.name: 0}, self.play('switch', *options))
            self.addCleanup(OTHER.filter_bridges, 1)
            OTHER.filter_bridges(0)
            self.play('rollback', *options, status=2)
            self.assertIn('iptables would filter no guest', self.said)
            self.assertIn('bpf_hybrid', OTHER.output('cat', cloud.AGENT_CONF))
            OTHER.filter_bridges(1)
            self.play('rollback', *options)
            self.assertFalse(OTHER.has_program(guest.port))
            self.assert_plugged(OTHER, guest.port, 'veth')
            assert_alive()
            probe.wait_until_passing()
        self.assert_filtered(probe)
        self.assertNotRegex(self.state(OTHER), 'bpf|/internalport')


@cloud.full_only
@cloud.bpf_only
class PlaybookBypassTest(PlaybookTestCase):
    def switch(self, *settings, status=0):
        options = ['--limit', CANARY.name]
        for each in ('{internalport_parts: [firewall]}', *settings):
            options += ['-e', each]
        return self.play('switch', *options, status=status)[CANARY.name]

    def test_it_sets_the_bypass_and_keeps_it_until_told_otherwise(self):
        # This puts the file back in the end.
        self.useFixture(
            configured.AgentOption(
                CANARY, 'securitygroup', 'bpf_bypass', 'none'
            )
        )
        self.addCleanup(CANARY.run, 'rm', '-rf', '/etc/internalport')
        port = self.useFixture(cloud.Guest(CANARY)).port

        def standing():
            status = ('internalport', 'status', '--port', port.id, '-fjson')
            said = CANARY.run(*status, check=False).stdout
            return json.loads(said)[0]['bypass']

        indexed = 'internalport_firewall_driver=iptables_hybrid_indexed'
        for value, *more in (['yes'], ['all', indexed]):
            setting = f'internalport_bpf_bypass={value}'
            self.assertEqual(0, self.switch(setting, *more, status=2))
            self.assertIn('internalport_bpf_bypass must be', self.said)
        self.assertIsNone(standing())

        self.switch('internalport_bpf_bypass=host')
        cloud.wait_until(standing, 'the agent has the bypass')
        self.assertIn('has the userspace datapath', standing())
        self.assertEqual(0, self.switch())
        self.switch('internalport_bpf_bypass=none')
        self.assertIsNone(standing())


@cloud.full_only
@cloud.index_only
class ReadmeTest(cloud.TestCase):
    def test_its_lines_alone_switch_a_host_and_no_sooner(self):
        # Once the host has its own firewall driver again.
        self.addCleanup(CANARY.leave_bpf)
        self.useFixture(NeverSwitched())
        guest = self.useFixture(cloud.Guest(CANARY))
        readme = (CHECKOUT / 'README.rst').read_text()
        settings = re.findall(
            r'# (\S+\.(?:ini|conf)).*\n +(.*)\n +(.*)', readme
        )
        restarts = re.findall(r'# systemctl restart (.*)', readme)
        convert = ('internalport', 'convert', '--to', 'internal')

        def hard_reboot_twice():
            for _ in range(2):
                cloud.api().compute.reboot_server(guest.id, 'HARD')
                guest.wait_for_status('ACTIVE')

        CANARY.run('cloud-package', 'install')
        self.assertEqual(2, len(settings))
        for name, *lines in settings:
            [path] = [each for each in FILES if each.endswith(name)]
            CANARY.run('tee', '-a', path, stdin='\n'.join(['', *lines, '']))
        done = CANARY.run(*convert, check=False)
        self.assertIn('runs the stock driver', done.stdout)
        self.assertEqual('veth', CANARY.link_kind(guest.port))

        with probe_.Probe(guest.port) as probe:
            CANARY.service('restart', *restarts)
            CANARY.run(*convert)
            hard_reboot_twice()
            self.assert_plugged(CANARY, guest.port, 'internal')
            probe.wait_until_passing()
        self.assert_filtered(probe)
        CANARY.run('internalport', 'check', '--switched')


class RescueTest(cloud.TestCase):
    def recipe(self, port):
        blocks = dict(guide.blocks(guide.section('Internal ports', 'rescue')))
        return blocks['bash'].replace('PORT_ID', port.id)

    def test_the_guides_recipe_restores_a_guest_without_our_package(self):
        host = cloud.COMPUTE2
        guest = self.useFixture(cloud.Guest(host))
        assert_alive = self.open_connection(guest)
        with probe_.Probe(guest.port) as probe:
            host.service('stop', 'nova-compute')
            self.addCleanup(host.service, 'start', 'nova-compute')
            host.run('cloud-package', 'uninstall')
            self.addCleanup(host.run, 'cloud-package', 'install')
            # As if Open vSwitch had made it anew.
            qvb = cloud.device('qvb', guest.port)
            host.run('ip', 'link', 'set', qvb, 'nomaster', 'down')
            self.assertFalse(guest.answers_ping())

            host.run('bash', '-e', stdin=self.recipe(guest.port))

            probe.wait_until_passing()
            assert_alive()
            self.useFixture(configured.StockHost(host))
            self.assert_plugged(host, guest.port, 'veth')
            probe.wait_until_passing()
        self.assert_filtered(probe)
        guest.wait_for_status('ACTIVE')
