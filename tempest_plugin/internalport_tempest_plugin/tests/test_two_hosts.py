# SPDX-License-Identifier: Apache-2.0
"""What takes a second compute host."""

from tempest import config
from tempest.lib import decorators

from internalport_tempest_plugin import links
from internalport_tempest_plugin import networks
from internalport_tempest_plugin import servers
from internalport_tempest_plugin import waiting
from internalport_tempest_plugin.tests import base

CONF = config.CONF


@decorators.serial
class TwoHostsTest(base.Scenario):
    host_count = 2

    near: servers.Server
    far: servers.Server

    @classmethod
    def resource_setup(cls) -> None:
        super().resource_setup()
        network = cls.project.add_network()
        cls.near, cls.far = cls.compute.boot(
            *((host, network) for host in cls.compute.pick_hosts(2))
        )

    @decorators.idempotent_id('c889bee1-674d-42bd-b5f7-759633ada5ee')
    def test_across_hosts(self) -> None:
        self.assert_as_fast(
            {'across-hosts': (self.near.guest, self.far.guest)},
            *(self.near, self.far),
            leaves_host=True,
        )

    @decorators.idempotent_id('53802722-5461-46f5-911f-c19d01974d8c')
    def test_an_ingress_limit_holds(self) -> None:
        self.assert_limited(self.near, 'ingress', self.far.guest)


class LiveMigrationTest(base.Scenario):
    # Only a service may write a binding's profile.
    credentials = ['admin', ['service', 'admin', 'service']]
    host_count = 2

    @classmethod
    def skip_checks(cls) -> None:
        super().skip_checks()
        if not CONF.compute_feature_enabled.live_migration:
            raise cls.skipException('live migration is off')

    @decorators.idempotent_id('9a91607e-4196-4d55-bae2-e62fe79f4809')
    def test_a_server_arrives_filtered_and_leaves_nothing(self) -> None:
        source, destination = self.compute.pick_hosts(2)
        [server] = self.compute.boot((source, self.project.add_network()))
        source.convert(server.port.id, links.INTERNAL)
        boot_id = server.boot_id()

        self._announce(server.port, destination.name)
        features = CONF.compute_feature_enabled
        self.os_admin.servers_client.live_migrate_server(
            server.id,
            host=destination.name,
            block_migration=features.block_migration_for_live_migration,
            disk_over_commit=False,
        )
        server.wait_until_active()
        self.assertEqual(destination, server.host)
        waiting.until(lambda: self._is_bound(server), 'the port is bound')

        self.assertEqual(boot_id, server.boot_id())
        destination.confirm_new_link(server.port.id)
        self.assert_filtered(server)
        self.assertIsNone(source.status(server.port.id))

    def _announce(self, port: networks.Port, destination: str) -> None:
        # Nova says this just after it has plugged. If Neutron 29's agent
        # polls in between, it never filters the port, with any driver.
        ports = self.os_service.ports_client
        profile = ports.show_port(port.id)['port']['binding:profile']
        profile['migrating_to'] = destination
        ports.update_port(port.id, **{'binding:profile': profile})

    def _is_bound(self, server: servers.Server) -> bool:
        # Neutron 29's agent skips a port while its old binding exists, with
        # any driver, and looks again only when the port is updated.
        ports = self.os_admin.ports_client
        if ports.show_port(server.port.id)['port']['status'] != 'ACTIVE':
            ports.update_port(server.port.id, name=networks.name())
            return False
        status = server.host.status(server.port.id)
        return status is not None and not status.problems
