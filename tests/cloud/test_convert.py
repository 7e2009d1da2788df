# SPDX-License-Identifier: Apache-2.0
"""A running guest's link is changed, and changed back."""

import itertools
import json
import os
import pathlib
import signal
import statistics
import subprocess
import sys

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import outage
from tests.cloud import probe as probe_

HOST = cloud.COMPUTE1


def internalport(*arguments, **options):
    """Run it as nova-compute's user, who has only Kolla's sudoers."""
    return HOST.run(
        'runuser', '-u', 'nova', '--', 'internalport', *arguments, **options
    )


def listing(*arguments):
    return json.loads(internalport(*arguments, '-f', 'json').stdout)


def convert_at_once(kind, ports):
    script = pathlib.Path(__file__).with_name('convert_at_once.py')
    HOST.run(sys.executable, str(script), kind, *ports)


class ConvertTestCase(cloud.TestCase):
    def assert_no_scaffold(self):
        parts = ('internalport-convert', 'qvt', 'qvp')
        self.assertEqual(
            [], [n for n in HOST.leftovers() if any(p in n for p in parts)]
        )


class ConvertTest(ConvertTestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.guest = cls.use_class_fixture(cloud.Guest(HOST))
        cls.port = cls.guest.port

    def convert(self, kind, *arguments, **options):
        return internalport(
            *('convert', '--to', kind, '--port', self.port.id),
            *arguments,
            **options,
        )

    def swap_the_obvious_way(self):
        """Change the row in one event, so the agent sees it in one poll.

        The agent puts off a row that has no ofport yet, so it is given one.
        """
        qbr, qvb, qvo = (
            cloud.device(prefix, self.port) for prefix in ('qbr', 'qvb', 'qvo')
        )
        HOST.run(
            *('sh', '-ec'),
            f"""
            ids=$(ovs-vsctl get Interface {qvo} external_ids)
            ofport=$(ovs-vsctl get Interface {qvo} ofport)
            ip link set {qvb} down name old-end
            ovs-vsctl del-port {qvo} -- add-port br-int {qvb} -- \
                set Interface {qvb} type=internal mtu_request=1450 \
                "external_ids=$ids" ofport=$ofport ofport_request=$ofport
            ip link delete old-end
            ip link set {qvb} master {qbr} up
            """,
        )

    def test_check_and_status_find_a_healthy_host(self):
        self.assertEqual(
            {'ok'}, {row['result'] for row in listing('check', '--switched')}
        )
        [row] = [r for r in listing('status') if r['port'] == self.port.id]
        self.assertEqual(
            (self.guest.id, HOST.link_kind(self.port), 1450, []),
            (row['instance'], row['link'], row['mtu'], row['problems']),
        )

    def test_conversions_leak_nothing_and_keep_connections_and_flows(self):
        self.convert('internal')
        assert_alive = self.open_connection(self.guest)
        outages_ms = []
        with probe_.Probe(self.port, limit_s=1800) as probe:
            for kind in ('veth', 'internal') * (25 if cloud.FULL else 3):
                with outage.Outage(self.port) as measured:
                    self.assertIn(f'now {kind}', self.convert(kind).stdout)
                outages_ms.append(measured.ms)
                assert_alive()
                self.assertEqual(kind, HOST.link_kind(self.port))
        print(f'Outages in ms: {[round(ms) for ms in outages_ms]}')
        print(f'Probes: {probe.leaked} leaked, {probe.passed} passed')

        self.assert_filtered(probe)
        self.assert_plugged(HOST, self.port, 'internal')
        self.assert_no_scaffold()
        self.assertIn(
            f'arp_spa={cloud.address(self.port)}', HOST.flows_from(self.port)
        )
        self.assertGreater(min(outages_ms), 0, 'the measure saw no outage')
        if cloud.FULL:
            self.assertLess(statistics.median(outages_ms), 100)

    def test_the_obvious_swap_loses_the_rules_and_the_guard_holds(self):
        self.convert('veth')
        self.addCleanup(internalport, 'repair')
        with probe_.Probe(self.port) as probe:
            self.swap_the_obvious_way()
            cloud.wait_until(
                lambda: not HOST.has_rules(self.port), 'the rules go', 30
            )
            done = internalport('status', check=False)
            self.assertEqual(1, done.returncode)
            self.assertIn('blocked', done.stdout)
            internalport('repair')
            probe.wait_until_passing()
        self.assert_filtered(probe)
        self.assert_plugged(HOST, self.port, 'internal')
        self.assert_no_scaffold()

    def test_after_a_flush_the_rules_come_back_by_themselves(self):
        self.convert('internal')
        HOST.run('nft', 'flush', 'ruleset')
        cloud.wait_until(
            lambda: HOST.has_rules(self.port), 'the rules are back'
        )
        with probe_.Probe(self.port) as probe:
            probe.wait_until_passing()
        self.assert_filtered(probe)
        cloud.wait_until(
            lambda: not internalport('check', check=False).returncode,
            'the host is healthy',
        )

    def test_ctrl_c_finishes_the_port_in_hand(self):
        self.convert('internal')
        command = ['internalport', 'convert', '--to', 'veth']
        notes = ('ovs-vsctl', 'get', 'Open_vSwitch', '.', 'external_ids')
        with subprocess.Popen(
            ['runuser', '-u', 'nova', '--', 'setsid', 'sh', '-c']
            + ['echo $$; exec "$@"', 'sh', *command, '--port', self.port.id],
            stdout=subprocess.PIPE,
            text=True,
        ) as converting:
            group = int(converting.stdout.readline())
            cloud.wait_until(
                lambda: 'internalport-convert' in cloud.run(*notes).stdout,
                'the conversion has begun',
                poll_s=0.05,
            )
            # As a terminal does, to every process of the job.
            os.killpg(group, signal.SIGINT)
            said = converting.stdout.read()
        self.assertEqual(128 + signal.SIGINT, converting.returncode)
        self.assertRegex(said, 'now veth\nStopped.')
        self.assert_plugged(HOST, self.port, 'veth')
        self.assert_no_scaffold()

    def test_repair_finishes_a_killed_conversion(self):
        self.convert('internal')
        with probe_.Probe(self.port) as probe:
            convert_at_once('veth', [f'{self.port.id}:10'])
            internalport('repair')
            probe.wait_until_passing()
        self.assert_filtered(probe)
        self.assert_plugged(HOST, self.port, 'veth')
        self.assert_no_scaffold()

    def test_nova_compute_mends_a_deleted_bridge(self):
        self.convert('internal')
        assert_alive = self.open_connection(self.guest)
        with probe_.Probe(self.port) as probe:
            HOST.run('ip', 'link', 'delete', cloud.device('qbr', self.port))
            probe.wait_until_passing()
            assert_alive()
        self.assert_filtered(probe)
        self.assert_plugged(HOST, self.port, 'internal')

    def test_a_stalled_agent_gets_the_port_refused(self):
        self.convert('internal')
        HOST.service('pause', cloud.AGENT)
        try:
            done = self.convert('veth', '--agent-timeout', '3', check=False)
        finally:
            HOST.service('resume', cloud.AGENT)
        self.assertEqual(1, done.returncode)
        self.assertIn("refused: Neutron's agent did not answer", done.stdout)
        self.assert_plugged(HOST, self.port, 'internal')
        self.assert_no_scaffold()

    def test_after_converting_back_the_package_can_be_removed(self):
        self.convert('internal')
        assert_alive = self.open_connection(self.guest)
        stock_conf = pathlib.Path('/run/stock.conf')
        stock_conf.write_text(
            '[DEFAULT]\ncompute_driver=libvirt.LibvirtDriver'
        )
        check = ('check', '--uninstall', '--config-file', cloud.NOVA_CONF)
        check += ('--config-file', str(stock_conf))
        self.assertEqual(1, internalport(*check, check=False).returncode)

        with probe_.Probe(self.port) as probe:
            internalport('convert', '--to', 'veth')
            self.assertEqual(1, internalport(*check, check=False).returncode)
            self.useFixture(configured.StockFirewall(HOST))
            internalport(*check)
            self.assertNotIn('openvswi-x', HOST.output('iptables-save'))
            self.useFixture(configured.StockHost(HOST))
            self.assertNotIn(
                'internalport', HOST.output('nft', 'list', 'ruleset')
            )
            assert_alive()
            probe.wait_until_passing()
        self.assert_filtered(probe)
        self.guest.wait_for_status('ACTIVE')
        self.assert_plugged(HOST, self.port, 'veth')


class KilledTest(ConvertTestCase):
    """Each of a guest's ports has its conversion killed at another step."""

    # A conversion has 16 or 17 steps. These few leave the port guarded, down,
    # hidden, swapped, and nearly done.
    STEPS = range(1, 17) if cloud.FULL else (3, 7, 10, 11, 14)

    def test_a_rerun_finishes_whatever_came_between(self):
        self.guest = self.useFixture(cloud.Guest(HOST, len(self.STEPS)))
        events = [self.restart_agent, self.restart_nova, self.hard_reboot]
        if cloud.FULL:
            # An odd number, so each now comes after the other direction.
            events *= 2
        for kind, event in zip(
            itertools.cycle(('veth', 'internal')), events, strict=False
        ):
            print(f'[to {kind}, {event.__name__}]', end=' ', flush=True)
            self.kill_and_rerun(kind, event)

    def kill_and_rerun(self, kind, event):
        ports = self.guest.ports
        plan = internalport(
            'convert', '--to', kind, '--port', ports[0].id, '--dry-run'
        )
        step_count = len(plan.stdout.splitlines()) - 1
        self.assertIn(step_count, (16, 17))
        killed = [
            f'{port.id}:{min(number, step_count - 1)}'
            for number, port in zip(self.STEPS, ports, strict=True)
        ]
        with probe_.Probe(*ports, rate=25) as probe:
            convert_at_once(kind, killed)
            event()
            convert_at_once(kind, [port.id for port in ports])
        self.assert_filtered(probe)
        self.assert_no_scaffold()
        for port in ports:
            self.assert_plugged(HOST, port, kind)
        with probe_.Probe(*ports, rate=10) as probe:
            cloud.wait_until(
                lambda: probe.reached == len(ports),
                'every port passes traffic',
            )
        self.guest.wait_for_status('ACTIVE')

    def restart_agent(self):
        HOST.service('restart', cloud.AGENT)

    def restart_nova(self):
        HOST.service('restart', 'nova-compute')

    def hard_reboot(self):
        cloud.api().compute.reboot_server(self.guest.id, 'HARD')
        self.guest.wait_for_status('ACTIVE')
