# SPDX-License-Identifier: Apache-2.0
"""What a plug makes, and what an unplug takes away."""

from concurrent import futures
import os
import pathlib

import os_vif
from oslo_privsep import capabilities

from tests import compute_host
from tests import kernel

TRUNK = 'tbr-0a1b2c3d-4'
THREADS = 20 if kernel.FULL else 6


class PlugTest(compute_host.TestCase):
    def test_a_plug_wires_an_internal_port_and_unplug_leaves_nothing(self):
        port = self.port().plug()
        self.assertWired(port)
        port.unplug()
        self.assertNothingLeft()
        self.assertEqual({}, self.notes())

    def test_link_type_veth_wires_a_pair_that_stock_can_unplug(self):
        self.configure(link_type='veth')
        port = self.port().plug()
        self.assertWired(port, 'veth')
        port.unplug('ovs')
        self.assertNothingLeft()

    def test_the_rows_say_what_stocks_say(self):
        self.configure(isolate_vif=True, default_qos_type='linux-sfq')

        def rows(name):
            port = self.row('Port', name)
            return (
                self.row('Interface', name)['external_ids'],
                [port[column] for column in ('tag', 'trunks', 'vlan_mode')],
                [(q['type'], q['_uuid'] == port['qos']) for q in qos_rows()],
            )

        def qos_rows():
            return self.table('QoS')

        for bridge in ('br-int', TRUNK):
            port = self.port(bridge=bridge).plug('ovs')
            stocks = rows(port.qvo)
            port.unplug('ovs')
            self.assertEqual(stocks, rows(port.plug().qvb))
            port.unplug()

    def test_the_iface_id_comes_from_the_port_profile(self):
        port = self.port()
        port.vif.port_profile.interface_id = self.port().id
        self.assertEqual(
            port.vif.port_profile.interface_id,
            self.row('Interface', port.plug().qvb)['external_ids']['iface-id'],
        )
        port.unplug()
        self.assertNothingLeft()

    def test_a_replug_of_a_healthy_port_changes_nothing(self):
        self.configure(isolate_vif=True)
        plugged = [self.port().plug(), self.port().plug('ovs')]
        self.switch.vsctl('set', 'Port', plugged[0].qvb, 'tag=7')

        def state():
            return (
                self.table('Open_vSwitch')[0]['next_cfg'],
                self.table('Port'),
                [link['ifindex'] for link in compute_host.links().values()],
                compute_host.run('sysctl', '-a', '-r', r'\.q.*(arp_|_ipv6)'),
            )

        before = state()
        for port in plugged:
            port.plug()
        self.assertEqual(before, state())

    def test_a_replug_changes_the_mtu_and_keeps_the_agents_tag(self):
        self.configure(isolate_vif=True)
        port = self.port(mtu=1450).plug()
        self.switch.vsctl('set', 'Port', port.qvb, 'tag=7')
        port.vif.network.mtu = 9000
        self.assertWired(port.plug())
        self.assertEqual(7, self.row('Port', port.qvb)['tag'])

    def test_an_mtu_that_grows_enough_for_ipv6_does_not_turn_it_on(self):
        for kind in ('internal', 'veth'):
            self.configure(link_type=kind)
            port = self.port(mtu=1000).plug()
            compute_host.ip(f'tuntap add {port.tap} mode tap')
            compute_host.ip(f'link set {port.tap} mtu 1000 master {port.qbr}')
            port.vif.network.mtu = 1500
            port.plug()
            compute_host.ip(f'link delete {port.tap}')
            self.assertWired(port, kind)

    def test_a_network_without_an_mtu_gets_the_configured_one(self):
        self.configure(network_device_mtu=1400)
        port = self.port(mtu=None).plug()
        self.assertEqual(1400, compute_host.links()[port.qvb]['mtu'])

    def test_a_trunks_bridge_goes_with_its_last_port(self):
        first, second = (self.port(bridge=TRUNK).plug() for _ in range(2))
        self.switch.vsctl(
            *('--no-wait', 'add-port', TRUNK, 'tpt-0a1b2c3d-4', '--', 'set'),
            *('Interface', 'tpt-0a1b2c3d-4', 'type=patch', 'options:peer=x'),
        )
        first.unplug()
        self.assertWired(second)
        second.unplug()
        self.assertNothingLeft()

    def test_unplug_removes_stocks_link_with_its_qos_row(self):
        self.port().plug('ovs').unplug()
        self.assertNothingLeft()

    def test_unplug_can_be_repeated_and_needs_no_plug(self):
        port = self.port()
        port.unplug()
        port.plug().unplug()
        port.unplug()
        self.assertNothingLeft()

    def test_unplug_removes_a_port_that_is_no_longer_called_hybrid(self):
        port = self.port().plug()
        os_vif.unplug(port.without_hybrid_plug(), port.instance)
        self.assertNothingLeft()

    def test_many_threads_plug_and_unplug_at_once(self):
        many = [self.port() for _ in range(THREADS)]
        with futures.ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda port: port.plug(), many))
            for port in many:
                self.assertWired(port)
            list(pool.map(lambda port: port.unplug(), many))
        self.assertNothingLeft()

    def test_many_threads_on_one_port_take_turns(self):
        port = self.port()
        calls = [port.plug, port.unplug] * (THREADS // 2)
        with futures.ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda call: call(), calls))
        self.assertWired(port.plug())
        port.unplug()
        self.assertNothingLeft()

    def test_the_daemon_needs_only_cap_net_admin(self):
        self.assertWired(self.port().plug())
        children = pathlib.Path(f'/proc/self/task/{os.getpid()}/children')
        permitted = [
            pathlib.Path(f'/proc/{pid}/status').read_text().split('CapPrm:')[1]
            for pid in children.read_text().split()
        ]
        # The other daemon is the stock plugin's, which has more.
        self.assertIn(
            1 << capabilities.CAP_NET_ADMIN,
            [int(text.split()[0], 16) for text in permitted],
        )
