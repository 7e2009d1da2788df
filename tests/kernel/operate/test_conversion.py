# SPDX-License-Identifier: Apache-2.0
"""A conversion's devices, rows and guard, on the kernel datapath.

Neutron's agent needs a whole cloud, so its part is tested there, and here the
waits for it are cut out. Its firewall rules are real.
"""

from os_vif_internalport import conf
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.host import agent
from os_vif_internalport.host import presence
from os_vif_internalport.operate import convert
from os_vif_internalport.wiring import identity
from tests import compute_host
from tests.kernel.plugin import test_reconcile
from tests.kernel.plugin import test_traffic


class ConversionTest(test_traffic.TrafficTestCase):
    may_be_guarded = True

    def setUp(self):
        super().setUp()
        self.patch(agent, 'catch_up', lambda *args: None)
        self.enterContext(presence.announce(presence.DRIVER))
        client, self.client = self.boot(test_traffic.CLIENT, mtu=1450)
        self.target, self.server = self.boot(
            test_traffic.SERVER, kind='veth', mtu=1450
        )
        icmp = [firewall.Rule('ingress', protocol='icmp')]
        self.rules = firewall.Port(
            self.target.id, 'net', self.target.mac, test_traffic.SERVER, icmp
        )
        self.firewall = self.enterContext(firewall.Firewall())
        anything = [
            firewall.Rule(direction) for direction in ('ingress', 'egress')
        ]
        self.firewall.apply(
            [
                self.rules,
                firewall.Port(
                    client.id, 'net', client.mac, test_traffic.CLIENT, anything
                ),
            ]
        )

    def convert(self, kind):
        settings = conf.read()
        converter = convert.Converter(
            settings.host(),
            settings,
            identity.Kind(kind),
            agent_timeout_s=1,
        )
        [port] = converter.select([self.target.id])
        converter.convert(port)

    def assertNoConversionNoted(self):
        self.assertNotIn(
            f'internalport-convert-{self.target.id}', self.notes()
        )

    def test_a_port_keeps_its_ofport_vlan_and_settings_both_ways(self):
        def kept(name):
            port = self.row('Port', name)
            interface = self.row('Interface', name)
            return (
                [port[column] for column in ('tag', 'other_config')],
                [interface[column] for column in ('ofport', 'external_ids')],
                len(self.table('QoS')),
            )

        port = self.target
        self.switch.vsctl('set', 'Port', port.qvo, 'other_config:net_uuid=n')
        before = kept(port.qvo)
        for kind, name in (('internal', port.qvb), ('veth', port.qvo)):
            self.convert(kind)
            self.assertWired(port, kind)
            self.assertEqual(before, kept(name))
            self.assertTrue(self.ping(self.client, self.server.address))
            self.assertNoConversionNoted()
            self.assertNotIn(f'qvt{port.id[:11]}', compute_host.links())

    def test_the_guard_drops_what_a_later_rule_would_accept(self):
        compute_host.run('iptables', '-A', 'FORWARD', '-j', 'ACCEPT')
        self.addCleanup(
            compute_host.run, 'iptables', '-D', 'FORWARD', '-j', 'ACCEPT'
        )
        test_reconcile.survives(lambda: self.convert('internal'), 3)
        self.assertTrue(self.ping(self.client, self.server.address))

        self.firewall.driver.remove_port_filter({'device': self.target.id})
        self.assertFalse(self.ping(self.client, '-w2', self.server.address))
        self.target.unplug()
        self.assertWired(self.target.plug(), 'veth')
        self.assertEqual(4095, self.row('Port', self.target.qvo)['tag'])

    def test_a_plug_leaves_a_running_guests_conversion_to_a_rerun(self):
        test_reconcile.survives(lambda: self.convert('internal'), 8)
        before = self.table('Port'), set(compute_host.links())
        self.target.plug()
        self.assertEqual(
            before, (self.table('Port'), set(compute_host.links()))
        )
        # Even a rerun the other way first rolls forward.
        self.convert('veth')
        self.assertWired(self.target, 'veth')
        self.assertNoConversionNoted()

    def test_a_plug_without_a_guest_starts_afresh(self):
        test_reconcile.survives(lambda: self.convert('internal'), 7)
        compute_host.ip(f'link set {self.target.tap} down nomaster')
        self.assertWired(self.target.plug(), 'veth')
        self.assertNoConversionNoted()
