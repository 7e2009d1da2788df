# SPDX-License-Identifier: Apache-2.0
"""The bypass beside real agents and routers.

It takes ``--bypass all --routers distributed``, which serves every kind.
The tests judge by the counters of a guest's tap and of Open vSwitch's port.
"""

from concurrent import futures

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import test_migration
from tests.cloud import test_qos
from tests.kernel_cloud import routed

HOST, OTHER = routed.HOST, cloud.COMPUTE1
LIMIT_KBIT_S = 400
# A stream's packets have about a kilobyte.
LIMIT_PACKETS_S = LIMIT_KBIT_S / 8
DAEMON = r'openvswitch_agent\.ini .*neutron\.privileged\.default'


class BypassTest(cloud.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.networks = cls.use_class_fixture(routed.Networks())
        guests = cls.east, cls.west, cls.remote = [
            cls.use_class_fixture(routed.Guest(*place))
            for place in (
                (HOST, 'east'),
                (HOST, 'west'),
                (OTHER, 'west', 'guest'),
            )
        ]
        with futures.ThreadPoolExecutor() as pool:
            list(pool.map(routed.Guest.boot, guests))

    def wait_for(self, is_so, look, *arguments):
        def holds():
            rates = look(*arguments)
            print(f'[{look.__name__} {rates.guest}/{rates.switch}]', end=' ')
            return is_so(rates)

        cloud.wait_until(holds, f'the stream {is_so.__name__}', timeout_s=30)

    def route(self, **kind):
        router = self.useFixture(routed.Router(self.networks, **kind))
        self.east.wait_to_reach(cloud.address(self.west.port))
        self.east.wait_for_standing('yes')
        return router

    def assert_is_skipped(self, router):
        for protocol in ('udp', 'tcp'):
            with routed.Stream(self.east, self.west, protocol):
                self.wait_for(bypasses, routed.sent, self.east)
                self.wait_for(bypasses, routed.received, self.west)
                listed = self.east.says('connections')
                marked = [row for row in listed if row['bypass']]
                self.assertIn(protocol, [row['protocol'] for row in marked])
        with routed.Stream(self.east, self.remote):
            self.wait_for(bypasses, routed.sent, self.east)
            self.wait_for(arrives, routed.received, self.remote, OTHER)
        outside = router.floating_address(self.west)
        with routed.Stream(self.east, self.west, address=outside):
            self.wait_for(arrives, routed.received, self.west)
            self.assertTrue(is_switched(routed.sent(self.east)))
            self.assertTrue(is_switched(routed.received(self.west)))

    def test_a_legacy_router_is_skipped_but_for_nat(self):
        self.assert_is_skipped(self.route())

    def test_a_distributed_router_is_skipped_but_for_nat(self):
        self.assert_is_skipped(self.route(is_distributed=True))
        with routed.Stream(self.remote, self.east):
            self.wait_for(bypasses, routed.received, self.east)

    def test_a_highly_available_router_is_skipped_until_it_fails_over(self):
        router = self.route(is_ha=True)
        self.assert_is_skipped(router)
        with routed.Stream(self.east, self.west):
            self.wait_for(bypasses, routed.received, self.west)
            self.assertLess(routed.tunnelled(), routed.PACKETS_S / 4)
            router.fail_over_to(OTHER)
            self.wait_for(bypasses, routed.received, self.west)
            self.assertGreater(routed.tunnelled(), routed.PACKETS_S / 2)
            # The standby has the same MAC address, so this could be a flood.
            self.assertTrue(is_switched(routed.sent(self.east)))

    def test_a_tunnel_is_skipped_in_both_directions(self):
        with routed.Stream(self.west, self.remote):
            self.wait_for(bypasses, routed.sent, self.west)
            self.wait_for(arrives, routed.received, self.remote, OTHER)
        with routed.Stream(self.remote, self.west):
            self.wait_for(bypasses, routed.received, self.west)

    def test_a_connection_ends_with_its_rule(self):
        network, west = cloud.api().network, self.west
        self.route()
        self.useFixture(routed.Stream(self.east, west))
        self.wait_for(bypasses, routed.received, west)
        [rule] = network.security_group_rules(
            security_group_id=west.security_group.id, protocol='udp'
        )
        network.delete_security_group_rule(rule)
        self.addCleanup(west.open_port, cloud.OPEN_UDP_PORT)
        self.wait_for(has_stopped, routed.received, west)
        self.wait_for(arrives, routed.sent, self.east)

    def test_a_limit_holds_for_a_connection_that_was_bypassing(self):
        network = cloud.api().network
        self.useFixture(configured.Qos(HOST))
        self.route()
        for guest in (self.east, self.west):
            HOST.wait_for_veth(guest.port, 'cloud-internalport')
        self.useFixture(routed.Stream(self.east, self.west))
        for guest, direction in (
            (self.east, 'egress'),
            (self.west, 'ingress'),
        ):
            policy = test_qos.give_policy(self, guest.port)
            self.wait_for(bypasses, routed.received, self.west)
            rule = network.create_qos_bandwidth_limit_rule(
                policy, max_kbps=LIMIT_KBIT_S, direction=direction
            )
            guest.wait_for_standing('no: it has a limit')
            self.wait_for(is_limited, routed.received, self.west)
            self.wait_for(arrives, routed.sent, self.east)
            network.delete_qos_bandwidth_limit_rule(rule, policy)
        self.wait_for(bypasses, routed.received, self.west)

    def test_a_connection_follows_a_live_migration(self):
        # Containers cannot move. Those that run are none the worse for this.
        for option in (('virt_type', 'qemu'), ('images_type', 'qcow2')):
            self.useFixture(configured.NovaOption(HOST, 'libvirt', *option))
        # A guest that is emulated inside the lab VM would starve the daemon.
        self.addCleanup(renice, DAEMON, 0)
        renice(DAEMON, -10)
        self.route(is_distributed=True)
        mover = self.remote
        self.useFixture(routed.Stream(self.east, mover))
        self.wait_for(bypasses, routed.sent, self.east)
        for destination in (HOST, OTHER):
            test_migration.move(mover, destination)
            self.assertEqual(destination, mover.host)
            if destination == HOST:
                renice('^[^ ]*qemu-system', 19)
            test_migration.touch(mover.port, destination)
            self.wait_for(arrives, routed.received, mover, destination)
            self.wait_for(bypasses, routed.sent, self.east)
            if destination == HOST:
                self.wait_for(bypasses, routed.received, mover)


def renice(pattern, niceness):
    threads = HOST.output('pgrep', '--lightweight', '--full', pattern).split()
    HOST.run('renice', '-n', str(niceness), '-p', *threads)


def arrives(rates):
    return rates.guest > 0.6 * routed.PACKETS_S


def bypasses(rates):
    return arrives(rates) and rates.switch < rates.guest / 2


def is_switched(rates):
    return arrives(rates) and rates.switch > 0.9 * rates.guest


def is_limited(rates):
    return 0.6 < rates.guest / LIMIT_PACKETS_S < 1.25


def has_stopped(rates):
    return rates.guest == 0
