# SPDX-License-Identifier: Apache-2.0
"""The internal port is as fast as a veth, and has the gain of 2013."""

from tempest.lib import decorators

from internalport_tempest_plugin import servers
from internalport_tempest_plugin.tests import base


@decorators.serial
class OneNetworkTest(base.Scenario):
    """The two cases that were measured in 2013."""

    first: servers.Server
    second: servers.Server

    @classmethod
    def resource_setup(cls) -> None:
        super().resource_setup()
        [host] = cls.compute.pick_hosts(1)
        place = (host, cls.project.add_network())
        cls.first, cls.second = cls.compute.boot(place, place)

    @decorators.idempotent_id('6664e97d-a28b-49e2-9996-a6accf6ac4e5')
    def test_router_to_vm(self) -> None:
        router, guest = self.router_of(self.first), self.first.guest
        # An internal port's offloads act only on what its server sends.
        self.assert_as_fast(
            {'router-to-vm': (router, guest), 'vm-to-router': (guest, router)},
            self.first,
            leaves_host=self.is_routed_elsewhere(self.first),
        )

    @decorators.idempotent_id('927dceb3-b43b-479b-99a1-ad6b2f3013bd')
    def test_vm_to_vm(self) -> None:
        ends = self.first.guest, self.second.guest
        self.assert_as_fast({'vm-to-vm': ends}, self.first, self.second)


@decorators.serial
class RoutedTest(base.Scenario):
    first: servers.Server
    second: servers.Server

    @classmethod
    def resource_setup(cls) -> None:
        super().resource_setup()
        [host] = cls.compute.pick_hosts(1)
        cls.first, cls.second = cls.compute.boot(
            (host, cls.project.add_network()),
            (host, cls.project.add_network()),
        )

    @decorators.idempotent_id('463f49a9-a54a-4aeb-851d-7f65e64d79e0')
    def test_east_west(self) -> None:
        self._assert_as_fast_to('east-west', self.second.port.address)

    @decorators.idempotent_id('a2f9ee81-7478-4686-b59c-3a1f5d01a4b6')
    def test_through_a_floating_ip(self) -> None:
        self._assert_as_fast_to('floating-ip', self.second.floating_ip)

    def _assert_as_fast_to(self, path: str, address: str) -> None:
        self.assert_as_fast(
            {path: (self.first.guest, self.second.guest.at(address))},
            *(self.first, self.second),
            leaves_host=self.is_routed_elsewhere(self.first),
        )
