# SPDX-License-Identifier: Apache-2.0
"""What the scenarios share."""

from collections.abc import Mapping
import dataclasses
import json
import pathlib
from typing import TypeVar

import fixtures
from tempest import config
from tempest import test
from testtools import content

from internalport_tempest_plugin import bypass
from internalport_tempest_plugin import demands
from internalport_tempest_plugin import links
from internalport_tempest_plugin import networks
from internalport_tempest_plugin import ratios
from internalport_tempest_plugin import routers
from internalport_tempest_plugin import servers
from internalport_tempest_plugin import traffic
from internalport_tempest_plugin import waiting
from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.report import formats
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import store

CONF = config.CONF

BOTH_LINKS = (links.VETH, links.INTERNAL)

# Low enough for an emulated guest to be well above it when it is not limited.
_LIMIT_MBIT_S = 4
_LIMIT_SECONDS = 5
_LIMIT_QDISCS = {'egress': 'ingress', 'ingress': 'htb'}

_F = TypeVar('_F', bound=fixtures.Fixture)


class Scenario(test.BaseTestCase):  # type: ignore[misc]
    # Only an administrator may choose a server's host.
    credentials: list[str | list[str]] = ['admin']
    host_count = 1

    project: networks.Networks
    compute: servers.Servers

    @classmethod
    def skip_checks(cls) -> None:
        super().skip_checks()
        for is_on, option in (
            (CONF.internalport.enabled, '[internalport] enabled'),
            (CONF.service_available.nova, '[service_available] nova'),
            (CONF.service_available.neutron, '[service_available] neutron'),
            (
                CONF.network_feature_enabled.floating_ips,
                '[network-feature-enabled] floating_ips',
            ),
        ):
            if not is_on:
                raise cls.skipException(f'{option} is off')
        if CONF.compute.min_compute_nodes < cls.host_count:
            raise cls.skipException('[compute] min_compute_nodes is too low')

    @classmethod
    def setup_credentials(cls) -> None:
        cls.set_network_resources()
        super().setup_credentials()

    @classmethod
    def resource_setup(cls) -> None:
        super().resource_setup()
        if not CONF.network.public_network_id:
            raise shell.Error('[network] public_network_id is not set')
        cls.project = cls._share(networks.Networks(cls.os_admin))
        cls.compute = cls._share(servers.Servers(cls.os_admin, cls.project))

    @classmethod
    def _share(cls, fixture: _F) -> _F:
        fixture.setUp()
        cls.addClassResourceCleanup(fixture.cleanUp)
        return fixture

    def links_of(self, *chosen: servers.Server) -> links.Links:
        found: links.Links = self.useFixture(links.Links(*chosen))
        return found

    def router_of(self, server: servers.Server) -> shell.Shell:
        return routers.namespace(
            self.os_admin.routers_client,
            self.project.router_id,
            server.host.name,
        ).at(server.port.network.gateway)

    def is_routed_elsewhere(self, server: servers.Server) -> bool:
        client, host = self.os_admin.routers_client, server.host.name
        return routers.host_of(client, self.project.router_id, host) != host

    def assert_as_fast(
        self,
        paths: Mapping[str, tuple[shell.Shell, shell.Shell]],
        *on: servers.Server,
        leaves_host: bool = False,
    ) -> None:
        """Switch the links of the servers ``on`` the paths, and compare.

        Each path has a client and a server. The first names them all.
        """
        name = next(iter(paths))
        is_gated = name in CONF.internalport.gated_paths
        switch = self.links_of(*on)
        in_userspace = ', '.join(switch.userspace_hosts())
        cannot_judge = (
            f'cannot judge speed: {in_userspace} has the userspace datapath, '
            'where an internal port is a tap'
        )
        if in_userspace and is_gated:
            self.fail(
                f'{cannot_judge}. To measure all the same, take {name} out of '
                '[internalport] gated_paths'
            )

        # A packet that bypasses Open vSwitch crosses no link at all.
        self.useFixture(bypass.Bypass(*on)).use(bypass.OFF)
        wanted = demands.of(paths, is_gated=is_gated, leaves_host=leaves_host)
        comparison = ratios.Comparison(switch.use, paths, wanted)
        self.assert_passes(name, comparison, on[0])
        if in_userspace:
            raise self.skipException(f'measured, but {cannot_judge}')

    def assert_passes(
        self, name: str, comparison: ratios.Comparison, server: servers.Server
    ) -> None:
        """Publish what was measured, even after an error."""
        host, port = server.host, server.port
        facts = host.facts(port.device('qvb'), port.network.mtu)
        settings = host.settings()
        try:
            comparison.run()
        finally:
            result = dataclasses.replace(
                comparison.result(facts), title=name, settings=settings
            )
            verdicts = '\n'.join(check.detail for check in result.checks)
            self.addDetail('verdicts', content.text_content(verdicts))
            self.publish(name, result)
        if failures := [c.detail for c in result.checks if not c.passed]:
            self.fail('\n'.join(failures))

    def assert_filtered(self, server: servers.Server) -> None:
        router = self.router_of(server)
        self.assertTrue(traffic.pings(router, server.port.address))
        with traffic.closed_port(router, server.guest) as (_, connects):
            self.assertFalse(connects(), 'a closed port can be reached')

    def assert_limited(
        self, server: servers.Server, direction: str, peer: shell.Shell
    ) -> None:
        """A port has a veth before a limit, which holds only one way."""
        self.require_qos()
        host, port = server.host, server.port
        switch = self.links_of(server)
        link = host.ports()[port.id].link
        self.assertEqual(links.VETH, link, 'a limit would act backwards')

        def is_limited() -> bool:
            show = ('tc', '-json', 'qdisc', 'show', 'dev', port.device('qvo'))
            kinds = {q['kind'] for q in json.loads(host.root.output(*show))}
            return _LIMIT_QDISCS[direction] in kinds

        self.addCleanup(
            waiting.until, lambda: not is_limited(), 'the limit is gone'
        )
        self.limit(port, direction, _LIMIT_MBIT_S * 1000, 0.8)
        waiting.until(is_limited, 'the agent has applied the limit')
        ends = (server.guest, peer)
        sender, receiver = ends if direction == 'egress' else reversed(ends)
        limited, free = (
            traffic.measure(model.TCP, *ends, _LIMIT_SECONDS)
            for ends in ((sender, receiver), (receiver, sender))
        )
        figures = (
            f'with an {direction} limit of {_LIMIT_MBIT_S} Mbit/s: '
            f'{limited:.1f} that way, and {free:.1f} the other'
        )
        self.addDetail('rates', content.text_content(figures))
        self.assertGreater(free, 2 * _LIMIT_MBIT_S, figures)
        if direction == 'egress' and switch.userspace_hosts():
            raise self.skipException(
                'measured, but cannot judge an egress limit: the userspace '
                'datapath reads a veth before the kernel polices it'
            )
        self.assertLess(limited, 1.5 * _LIMIT_MBIT_S, figures)

    def wait_until_active(self, port: networks.Port) -> None:
        show = self.os_admin.ports_client.show_port
        waiting.until(
            lambda: show(port.id)['port']['status'] == 'ACTIVE',
            f'the port {port.id} is ACTIVE',
        )

    def require_qos(self) -> None:
        if not CONF.internalport.qos:
            raise self.skipException('[internalport] qos is off')

    def limit(
        self, port: networks.Port, direction: str, kbit_s: int, burst_s: float
    ) -> None:
        self.useFixture(
            networks.Limit(self.os_admin, port, direction, kbit_s, burst_s)
        )

    def publish(self, name: str, result: model.Result) -> None:
        """Attach a result to the stream, and write it with its reports."""
        if result.series:
            folder = pathlib.Path(CONF.internalport.output_dir, name)
            self.addDetail('result', content.text_content(store.dumps(result)))
            formats.publish(result, folder)
