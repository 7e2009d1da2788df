# SPDX-License-Identifier: Apache-2.0
"""A cloud as the test bed, with no more than a member's rights."""

from collections.abc import Generator
from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import dataclasses
import logging
import pathlib
from typing import Any

import tenacity

from os_vif_internalport.bench.cloud import apis
from os_vif_internalport.bench.cloud import leftovers
from os_vif_internalport.bench.cloud import project
from os_vif_internalport.bench.cloud import quota
from os_vif_internalport.bench.cloud import remote
from os_vif_internalport.bench.cloud import runs
from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.cloud import spots
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint

LOG = logging.getLogger(__name__)

_BOOT_S = 600


@dataclasses.dataclass(frozen=True)
class Choices:
    cloud: str
    image: str
    flavor: str
    ssh_user: str | None
    external_network: str | None
    #: How many hosts, of each zone, a scenario may spread over.
    compute_nodes: int


class Tenant:
    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self._logins = contextlib.ExitStack()
        self._api = apis.connect(choices.cloud)
        zones = self._api.compute.availability_zones()
        self._zones = spots.hosts(
            (zone.name for zone in zones if zone.state['available']),
            choices.compute_nodes,
        )

    @property
    def abilities(self) -> testbed.Abilities:
        return testbed.Abilities(
            name='the cloud (see --compute-nodes)',
            zones=self._zones,
            axes=(),
            wirings=[('cloud', study.STOCK_FIREWALL)],
            objection=_objection,
        )

    def run(self, plan: study.Study) -> remote.Running:
        api, choices = self._api, self._choices
        yield 'Checking the image, the flavor and the quota'
        offer = project.Offer.find(
            api, choices.image, choices.flavor, choices.external_network
        )
        groups = spots.groups(plan)
        quota.require(api, _needs(plan, offer, groups))
        name = leftovers.new_run()
        with runs.living(name) as folder:
            try:
                made = project.Project(api, offer, name)
                pairs = yield from self._deploy(plan, made, groups, folder)
                yield from remote.play(plan, pairs)
            finally:
                self._remove(name)

    def _remove(self, run: str) -> None:
        try:
            LOG.info('Removing what %s made', run)
            self._logins.close()
            leftovers.remove(self._api, run)
        except (KeyboardInterrupt, SystemExit):
            LOG.warning(
                'Still removing. Ctrl-C again leaves the rest for '
                '"internalport-bench cleanup"'
            )
            leftovers.remove(self._api, run)
            runs.forget(run)
            raise
        runs.forget(run)

    def _deploy(
        self,
        plan: study.Study,
        made: project.Project,
        groups: Sequence[spots.Group],
        folder: pathlib.Path,
    ) -> Generator[rounds.Event | model.Setting, None, list[endpoint.Pair]]:
        yield f'Making the networks of {made.name}'
        made.add_key(shell.new_key(folder))
        near = far = made.add_network(router := made.add_router())
        if plan.topology == 'north-south':
            router = made.add_router()
        if plan.topology != 'l2':
            far = made.add_network(router)
        guests = {}
        for group in groups:
            group_id = made.add_group(group.policy)
            for spot in group.spots:
                yield f'Booting {spot}'
                network = far if spot.is_server else near
                zone = self._zones[spot.host]
                guests[spot] = made.boot(str(spot), network, group_id, zone)
            group.confirm(guests[spot].host_id for spot in group.spots)
        shells = {}
        user = self._choices.ssh_user or made.offer.user
        for spot, guest in guests.items():
            yield f'Waiting for SSH to {spot}, {user}@{guest.floating_ip}'
            made.wait_until_active(guest)
            shells[spot] = self._log_in(guest, user, folder)
        yield from self._settings(made, list(guests.values()), near)
        return list(_pairs(plan, made, guests, shells))

    def _log_in(
        self, guest: project.Guest, user: str, folder: pathlib.Path
    ) -> shell.Shell:
        found = shell.guest(guest.floating_ip, guest.address, user, folder)
        self._logins.callback(found.hang_up)
        try:
            tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(shell.Error),
                wait=tenacity.wait_fixed(2),
                stop=tenacity.stop_after_delay(_BOOT_S),
                reraise=True,
            )(found.output, 'true')
        except shell.Error as error:
            error.add_note(f'Is {user} the --ssh-user of this image?')
            raise
        return found

    def _settings(
        self,
        made: project.Project,
        guests: Sequence[project.Guest],
        network: Any,
    ) -> Iterator[model.Setting]:
        for name, value in {
            'cloud': self._choices.cloud,
            'image': made.offer.image.name,
            'flavor': made.offer.flavor.name,
            'mtu_bytes': network.mtu,
            'hosts': len({guest.host_id for guest in guests}),
        }.items():
            yield model.Setting(name, str(value))


def _objection(plan: study.Study) -> str | None:
    if plan.topology == 'qos':
        return 'l2_qos.hot needs an administrator: run it through Tempest'
    return None


def _needs(
    plan: study.Study,
    offer: project.Offer,
    groups: Sequence[spots.Group],
) -> dict[str, int]:
    count = sum(len(group.spots) for group in groups)
    networks = 1 + (plan.topology != 'l2')
    is_outside = plan.topology == 'north-south'
    return {
        'instances': count,
        'cores': count * offer.flavor.vcpus,
        'ram': count * offer.flavor.ram,
        'server_groups': len(groups),
        'server_group_members': max(len(group.spots) for group in groups),
        'network': networks,
        'subnet': networks,
        'router': 1 + is_outside,
        # Each network has one for its router, and mostly one for DHCP.
        'port': count + 2 * networks,
        'floatingip': count,
        'security_group': 1,
        # Two come with the group, and one is for SSH.
        'security_group_rule': 3
        + networks
        + is_outside * len(plan.placements),
    }


def _pairs(
    plan: study.Study,
    made: project.Project,
    guests: dict[spots.Spot, project.Guest],
    shells: dict[spots.Spot, shell.Shell],
) -> Iterator[endpoint.Pair]:
    for number, placement in enumerate(plan.placements, 1):
        client = spots.Spot(number, placement.client, False)
        if not placement.server:
            yield endpoint.Pair(shells[client])
            continue
        server = spots.Spot(number, placement.server, True)
        address = guests[server].address
        if plan.topology == 'north-south':
            made.allow(f'{guests[client].floating_ip}/32')
            address = guests[server].floating_ip
        yield endpoint.Pair(shells[client], shells[server], address)
