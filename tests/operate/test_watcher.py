# SPDX-License-Identifier: Apache-2.0
import pathlib
import time

from os_vif_internalport import conf
from os_vif_internalport.operate import reconnect
from os_vif_internalport.operate import watcher
from tests import compute_host
from tests.compute_host import ip
from tests.operate import commands


class WatcherTest(commands.TestCase):
    def setUp(self):
        super().setUp()
        self.patch(watcher, '_HEARTBEAT_S', 0.5)
        for name in ('_RETRY_FAILED_S', '_FLUSH_POLL_S', '_AGENT_LAG_S'):
            self.patch(watcher, name, 0.5)
        self.metrics = pathlib.Path(self.folder, 'internalport.prom')
        self.conf.config(
            group='os_vif_internalport', metrics_file=str(self.metrics)
        )
        self.configure(ovs_vsctl_timeout=3)
        self.target, self.witness = self.bound_port(), self.bound_port()
        watching = watcher.Watcher(conf.read())
        watching.start()
        self.addCleanup(watching.stop)

    def assertMetric(self, line):
        self.assertIn(f'\ninternalport_{line}\n', self.metrics.read_text())

    def assertLeftLoose(self):
        """Once the witness is back, the target has had its turn."""
        for port in (self.target, self.witness):
            ip(f'link set {port.qvb} nomaster')
        self.eventually(self.assertWired, self.witness)
        self.assertNotIn('master', compute_host.links()[self.target.qvb])

    def test_the_metrics_count_ports_and_repairs(self):
        self.bound_port('veth', filtered=False)
        ip(f'link set {self.target.qvb} down')
        for line in (
            'repairs_total{outcome="rewired"} 1.0',
            'firewall{layout="stock"} 1.0',
            'ports{health="healthy",link="internal"} 2.0',
            'ports{health="blocked",link="veth"} 1.0',
        ):
            self.eventually(self.assertMetric, line)

    def test_a_port_is_left_for_as_long_as_its_lock_is_held(self):
        with conf.read().host().lock(self.target.qvb):
            self.assertLeftLoose()
        self.eventually(self.assertWired, self.target)

    def test_a_half_converted_port_is_left(self):
        note = (
            f'internalport-convert-{self.target.id}="veth,{self.target.mac}"'
        )
        self.switch.vsctl('set', 'Open_vSwitch', '.', f'external_ids:{note}')
        self.assertLeftLoose()

    def test_the_metrics_see_a_rule_that_opens_every_port(self):
        self.eventually(self.assertMetric, 'firewall{layout="stock"} 1.0')
        rule = ('FORWARD', '-p', 'udp', '-j', 'ACCEPT')
        compute_host.run('ip6tables', '-I', *rule)
        self.addCleanup(compute_host.run, 'ip6tables', '-D', *rule)
        self.eventually(
            self.assertMetric, 'ports{health="unfiltered",link="internal"} 2.0'
        )

    def test_it_puts_back_the_guard_and_the_isolation_after_a_flush(self):
        def assert_protected():
            listed = compute_host.run('nft', '--stateless', 'list', 'ruleset')
            self.assertEqual(4, listed.count('ifname "qvb*" drop'))
            self.assertEqual(2, listed.count('iifname "qbr*"'))

        # Without the heartbeat, so that only the poll can have noticed.
        self.patch(watcher, '_HEARTBEAT_S', 600)
        time.sleep(1)
        for damage in ('flush ruleset', 'flush chain arp internalport out'):
            compute_host.run('nft', damage)
            self.eventually(assert_protected, timeout_s=20)

    def test_it_outlives_its_own_faults(self):
        run, faults = reconnect.run, [KeyError('one'), MemoryError('two')]

        def faulty(*args, **kwargs):
            if faults:
                raise faults.pop()
            return run(*args, **kwargs)

        self.patch(reconnect, 'run', faulty)
        ip(f'link set {self.target.qvb} nomaster')
        self.eventually(self.assertWired, self.target)
        self.assertEqual([], faults)
        self.assertIn('The watcher failed', self.log.output)

    def test_the_heart_stops_while_ovsdb_is_away(self):
        self.eventually(self.metrics.stat)
        with compute_host.paused(self.switch.database):
            time.sleep(1)
            self.metrics.unlink()
            time.sleep(2)
            self.assertFalse(self.metrics.exists())
        self.eventually(self.metrics.stat)
