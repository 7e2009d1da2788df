# SPDX-License-Identifier: Apache-2.0
"""A port does over the internal port what it does over a veth."""

from tempest import config
from tempest.lib import decorators

from internalport_tempest_plugin import links
from internalport_tempest_plugin import servers
from internalport_tempest_plugin import traffic
from internalport_tempest_plugin import waiting
from internalport_tempest_plugin.tests import base
from os_vif_internalport.bench.cloud import shell

CONF = config.CONF

_ICMP_HEADERS_BYTES = 28


@decorators.serial
class BehaviourTest(base.Scenario):
    server: servers.Server

    @classmethod
    def resource_setup(cls) -> None:
        super().resource_setup()
        [host] = cls.compute.pick_hosts(1)
        [cls.server] = cls.compute.boot((host, cls.project.add_network()))

    @decorators.idempotent_id('a30bc828-fae5-4e44-8f02-5b08518974af')
    def test_security_groups(self) -> None:
        self.assert_rules_decide(self.server.guest, 4)

    @decorators.idempotent_id('0d6f4c1e-8b57-4c0a-9a3e-5f2b7d41c6e9')
    def test_security_groups_over_ipv6(self) -> None:
        if not CONF.network_feature_enabled.ipv6:
            raise self.skipException('[network-feature-enabled] ipv6 is off')
        address = self.project.add_ipv6(self.server.port)
        router = self.router_of(self.server)
        waiting.until(
            lambda: traffic.pings(router, address), f'{address} answers'
        )
        self.assert_rules_decide(self.server.guest.at(address), 6)

    def assert_rules_decide(self, guest: shell.Shell, version: int) -> None:
        switch = self.links_of(self.server)
        router = self.router_of(self.server)
        rules = self.os_admin.security_group_rules_client
        with traffic.closed_port(router, guest) as (port, connects):
            for link in base.BOTH_LINKS:
                switch.use(link)
                self.assertFalse(
                    connects(), f'a closed port is open on {link}'
                )
                rule_id = self.project.allow('tcp', port, port, version)
                waiting.until(connects, f'a new rule applies on {link}')
                rules.delete_security_group_rule(rule_id)
                waiting.until(lambda: not connects(), f'it is gone on {link}')

    @decorators.idempotent_id('5be8c24b-7148-49f4-8b65-06fd9747bce2')
    def test_the_live_chains_are_indexed(self) -> None:
        if not CONF.internalport.indexed_firewall:
            raise self.skipException('[internalport] indexed_firewall is off')
        host, port = self.server.host, self.server.port
        found = host.check()['firewall_index']
        self.assertEqual('the live chains are indexed', found.detail)

        # The guest's own packets take the shortcuts, in raw and in filter.
        tap = port.device('tap')
        self.assert_filtered(self.server)
        saved = host.beside_nova.output('iptables-save', '--counters')
        leaf = f'-s {port.address}/32 -m physdev --physdev-in {tap}'
        for verdict in ('RETURN', 'ACCEPT'):
            self.assertRegex(saved, rf'\n\[[1-9].* {leaf} .*-j {verdict}')

    @decorators.idempotent_id('3f32e93a-3a17-4746-ae70-98687dc2ba07')
    def test_anti_spoofing(self) -> None:
        switch = self.links_of(self.server)
        router, guest = self.router_of(self.server), self.server.guest
        port, ports = self.server.port, self.os_admin.ports_client
        forged = str(port.network.cidr[-2])
        if forged == port.address:
            forged = str(port.network.cidr[-3])
        on_lo = (f'{forged}/32', 'dev', 'lo')
        guest.output('sudo', 'ip', 'address', 'add', *on_lo)
        self.addCleanup(guest.output, 'sudo', 'ip', 'address', 'del', *on_lo)

        def arrives() -> bool:
            self.assertTrue(traffic.pings(guest, router.address))
            before = traffic.echo_requests(router)
            traffic.pings(guest, router.address, '-I', forged)
            return traffic.echo_requests(router) > before

        for link in base.BOTH_LINKS:
            switch.use(link)
            self.assertFalse(arrives(), f'a forged address passes on {link}')
        pairs = [{'ip_address': forged}]
        ports.update_port(port.id, allowed_address_pairs=pairs)
        self.addCleanup(ports.update_port, port.id, allowed_address_pairs=[])
        waiting.until(arrives, 'the address passes, now that it is allowed')

    @decorators.idempotent_id('c72a8b2a-8137-414f-9360-ddd6f8d14fd0')
    def test_the_networks_mtu(self) -> None:
        switch = self.links_of(self.server)
        router, port = self.router_of(self.server), self.server.port
        whole = ('-Mdo', f'-s{port.network.mtu - _ICMP_HEADERS_BYTES}')
        for link in base.BOTH_LINKS:
            switch.use(link)
            status = self.server.host.status(port.id)
            self.assertEqual(port.network.mtu, status and status.mtu, link)
            self.assertTrue(traffic.pings(router, port.address, *whole), link)

    @decorators.idempotent_id('07370c9b-062f-4f62-9657-981872ad7f86')
    def test_a_hard_reboot(self) -> None:
        server = self.server
        self.links_of(server).use(links.INTERNAL)
        boot_id = server.boot_id()

        server.guest.hang_up()
        self.os_admin.servers_client.reboot_server(server.id, type='HARD')
        server.wait_until_ready()

        self.assertNotEqual(boot_id, server.boot_id())
        status = server.host.status(server.port.id)
        self.assertEqual(links.INTERNAL, status and status.link)
        self.assert_filtered(server)

    @decorators.idempotent_id('4e70b2a9-3657-412a-acb8-4f60b646b55a')
    def test_hot_plug(self) -> None:
        if not CONF.compute_feature_enabled.interface_attach:
            raise self.skipException('interface_attach is off')
        server, host = self.server, self.server.host
        interfaces = self.os_admin.interfaces_client
        port = self.project.add_port(self.project.add_network())

        interfaces.create_interface(server.id, port_id=port.id)
        self.wait_until_active(port)
        host.confirm_new_link(port.id)
        server.configure(port)

        router, guest = self.router_of(server), server.guest.at(port.address)
        self.assertTrue(traffic.pings(router, port.address))
        with traffic.closed_port(router, guest) as (_, connects):
            self.assertFalse(connects(), 'a closed port can be reached')

        interfaces.delete_interface(server.id, port.id)
        waiting.until(lambda: not host.status(port.id), 'the port is gone')

    @decorators.idempotent_id('861082db-6ce5-44ec-b139-02685e362579')
    def test_an_egress_limit_holds(self) -> None:
        self.assert_limited(self.server, 'egress', self.router_of(self.server))
