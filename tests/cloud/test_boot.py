# SPDX-License-Identifier: Apache-2.0
"""Guests boot on internal ports, and have the network that they expect."""

from tests.cloud import cloud
from tests.cloud import probe
from tests.cloud import test_tempest


class GuestOnEachHostTest(cloud.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.guests = {
            host: cls.use_class_fixture(cloud.Guest(host))
            for host in cloud.HOSTS
        }

    def test_a_guest_gets_an_internal_port(self):
        for host, guest in self.guests.items():
            self.assert_plugged(host, guest.port, 'internal')

    def test_a_guest_gets_its_lease(self):
        # The image knows no other way to an address and an MTU.
        for guest in self.guests.values():
            shown = guest.run('ip address show eth0').stdout
            self.assertIn(f'inet {cloud.address(guest.port)}/24', shown)
            self.assertIn('mtu 1450', shown)
            self.assertIn(f'inet6 {cloud.address(guest.port, 6)}/64', shown)

    def test_a_guest_answers_the_router(self):
        for guest in self.guests.values():
            self.assertTrue(guest.answers_ping())

    def test_a_closed_port_stays_closed(self):
        for guest in self.guests.values():
            with probe.Probe(guest.port) as probed:
                probed.wait_until_passing()
            self.assert_filtered(probed)

    def test_the_probe_notices_a_port_that_is_not_closed(self):
        guest = self.guests[cloud.COMPUTE2]
        network = cloud.api().network
        with probe.Probe(guest.port) as probed:
            rule = network.create_security_group_rule(
                security_group_id=guest.security_group.id,
                direction='ingress',
                protocol='udp',
                port_range_min=cloud.CLOSED_UDP_PORT,
                port_range_max=cloud.CLOSED_UDP_PORT,
            )
            self.addCleanup(self._close_again, guest.port, rule)
            cloud.wait_until(lambda: probed.leaked, 'the probe sees a leak')

    def _close_again(self, port, rule):
        cloud.api().network.delete_security_group_rule(rule)
        with probe.Probe(port) as probed:
            probed.wait_until_closed()

    def test_guests_exchange_full_frames_over_vxlan(self):
        near, far = self.guests.values()
        network = cloud.api().network.get_network(near.port.network_id)
        self.assertEqual('vxlan', network.provider_network_type)

        pinged = near.run(f'ping -c 1 -w 10 -s 1422 {cloud.address(far.port)}')

        self.assertIn('1430 bytes from', pinged.stdout)


class UpstreamTempestTest(test_tempest.TempestTestCase):
    @cloud.full_only
    def test_server_basic_ops_passes(self):
        name = 'test_server_basic_ops'
        self.assert_upstream_passes(name, 'TestServerBasicOps', name)

    def test_network_basic_ops_passes(self):
        name = 'test_network_basic_ops'
        self.assert_upstream_passes(name, 'TestNetworkBasicOps', name)

    @cloud.full_only
    def test_the_security_group_scenarios_pass(self):
        self.assert_upstreams_security_groups_pass()
