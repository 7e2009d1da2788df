# SPDX-License-Identifier: Apache-2.0
"""The cloud as the test bed of a scenario file."""

from collections.abc import Mapping
import dataclasses
from typing import Any

import fixtures
from tempest import config

from internalport_tempest_plugin import bypass
from internalport_tempest_plugin import hosts
from internalport_tempest_plugin import links
from internalport_tempest_plugin import networks
from internalport_tempest_plugin import ratios
from internalport_tempest_plugin import servers as servers_
from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.scenario import reader
from os_vif_internalport.bench.traffic import endpoint

CONF = config.CONF


def read(name: str, zones: Mapping[str, str]) -> study.Study:
    options = CONF.internalport
    abilities = testbed.Abilities(
        name='the cloud',
        zones=dict(sorted(zones.items())),
        # The rest of a case is the cloud's own.
        axes=('link',),
        wirings=[
            (link, study.STOCK_FIREWALL)
            for link in (links.VETH, links.INTERNAL)
        ],
        objection=_objection,
    )
    choices = reader.Choices(
        rounds=options.scenario_rounds,
        seed=ratios.seed(),
        max_seconds=options.scenario_time,
        allows_shell=options.scenario_allow_shell,
        allows_hosts=options.scenario_allow_hosts,
        shell_flag='[internalport] scenario_allow_shell',
        hosts_flag='[internalport] scenario_allow_hosts',
    )
    plan = reader.read(name, abilities, choices)
    if not plan.topology:
        raise shell.Error(f'{name} has no deployment, so it needs no cloud')
    if plan.topology == 'qos':
        # A host that can limit a port keeps veths.
        veths = dataclasses.replace(abilities, wirings=abilities.wirings[:1])
        return reader.read(name, veths, choices)
    return plan


def _objection(plan: study.Study) -> str | None:
    for case in plan.cases:
        if case.link not in (links.VETH, links.INTERNAL):
            return f'only the lab has the link {case.link}'
    return None


class Deployment(fixtures.Fixture):
    """A study's servers, on the networks of its topology."""

    def __init__(
        self,
        clients: Any,
        project: networks.Networks,
        compute: servers_.Servers,
        plan: study.Study,
    ) -> None:
        super().__init__()
        self._clients, self._plan = clients, plan
        self._project, self._compute = project, compute

    def _setUp(self) -> None:
        plan, project, compute = self._plan, self._project, self._compute
        for name in plan.hosts:
            hosts.Host(name).confirm_driver()
        network = project.add_network()
        clients = compute.boot(
            *(
                (hosts.Host(placement.client), network)
                for placement in plan.placements
            )
        )
        if plan.topology == 'north-south':
            project = self.useFixture(networks.Networks(self._clients))
            compute = self.useFixture(servers_.Servers(self._clients, project))
        if plan.topology in ('east-west', 'north-south'):
            network = project.add_network()
        targets = compute.boot(
            *(
                (hosts.Host(s.server), network)
                for s in plan.placements
                if s.server
            )
        )
        self.servers = [*clients, *targets]
        pairs = [
            self._pair(*two) for two in zip(clients, targets, strict=False)
        ] or [endpoint.Pair(client.guest) for client in clients]
        switch = self.useFixture(links.Links(*self.servers))
        # Or the links that it compares would carry next to nothing.
        self.useFixture(bypass.Bypass(*self.servers)).use(bypass.OFF)
        self.bed = testbed.SameEndpoints({'': pairs}, switch.use)

    def _pair(
        self, client: servers_.Server, server: servers_.Server
    ) -> endpoint.Pair:
        life_s = server.guest.background_life_s
        life_s += max(test.seconds for test in self._plan.tests)
        is_outside = self._plan.topology == 'north-south'
        return endpoint.Pair(
            client.guest,
            dataclasses.replace(server.guest, background_life_s=life_s),
            server.floating_ip if is_outside else server.port.address,
        )
