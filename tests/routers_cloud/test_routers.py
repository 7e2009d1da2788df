# SPDX-License-Identifier: Apache-2.0
"""Our ports work behind distributed and highly available routers."""

from tests.cloud import cloud
from tests.cloud import test_tempest


class FarGuest(cloud.Guest):
    """It is on a network that the cloud's own router does not reach."""

    network_name = 'far'
    CIDR = '192.0.2.32/28'

    def wait_for_ssh(self):
        pass


class RoutersTest(test_tempest.TempestTestCase):
    def setUp(self):
        super().setUp()
        self.network = cloud.api().network
        self.router = self.network.create_router(name='default')
        self.addCleanup(self.network.delete_router, self.router)
        self.assertTrue(
            self.router.is_distributed or self.router.is_ha,
            'this takes "tools/cloud up --routers distributed", or "ha"',
        )

    def connect(self, **end):
        self.network.add_interface_to_router(self.router, **end)
        self.addCleanup(
            self.network.remove_interface_from_router, self.router, **end
        )

    def test_tempest_sends_through_the_right_namespace(self):
        tests = 'test_the_networks_mtu|test_security_groups|test_anti_spoofing'
        tests += '|test_router_to_vm|RoutedTest'
        self.assertIn('Passed: 4', self.tempest(tests, 0, 3, seconds=1))

    def test_hosts_route_to_each_other_after_each_conversion(self):
        network = self.network.create_network(name=FarGuest.network_name)
        self.addCleanup(self.network.delete_network, network)
        subnet = self.network.create_subnet(
            network_id=network.id, ip_version=4, cidr=FarGuest.CIDR
        )
        self.connect(subnet=subnet.id)
        near = self.useFixture(cloud.Guest(cloud.COMPUTE1))
        gateway = self.network.create_port(
            network_id=near.port.network_id,
            fixed_ips=[{'ip_address': '198.51.100.254'}],
        )
        self.connect(port=gateway.id)
        far = self.useFixture(FarGuest(cloud.COMPUTE2))
        near.run(f'ip route add {FarGuest.CIDR} via {cloud.address(gateway)}')
        ping = f'ping -c 1 -w 5 {cloud.address(far.port)}'
        cloud.wait_until(
            lambda: not near.run(ping, check=False).returncode, 'it answers'
        )

        for kind in ('veth', 'internal') * 2:
            for guest in (near, far):
                guest.host.run('internalport', 'convert', '--to', kind)
                self.assert_plugged(guest.host, guest.port, kind)
                near.run(ping)
