# SPDX-License-Identifier: Apache-2.0
"""Makes a run's networks and servers, each marked as ``leftovers`` expects."""

from collections.abc import Callable
import contextlib
import dataclasses
from typing import Any
from typing import Self

from openstack import exceptions
import tenacity

from os_vif_internalport.bench.cloud import apis
from os_vif_internalport.bench.cloud import leftovers
from os_vif_internalport.bench.cloud import shell

# Reserved for documentation, so they overlap with no network in use.
_CIDRS = ('198.51.100.0/24', '192.0.2.0/24')
_BUILD_S = 900


@dataclasses.dataclass(frozen=True)
class Offer:
    """What the cloud provides."""

    image: Any
    flavor: Any
    external_network: Any

    @property
    def user(self) -> str:
        """Most distributions' cloud images have a user of their own name."""
        return str(self.image.os_admin_user or self.image.os_distro or 'root')

    @classmethod
    def find(
        cls, api: Any, image: str, flavor: str, external_network: str | None
    ) -> Self:
        networks = [
            each
            for each in api.network.networks(is_router_external=True)
            if external_network in (None, each.id, each.name)
        ]
        if len(networks) != 1:
            names = ', '.join(each.name for each in networks) or 'none'
            raise shell.Error(
                'name the network of floating IPs with --external-network. '
                f'Those that fit are: {names}'
            )
        return cls(
            api.image.find_image(image, ignore_missing=False),
            api.compute.find_flavor(flavor, ignore_missing=False),
            networks[0],
        )


@dataclasses.dataclass(frozen=True)
class Guest:
    id: str
    address: str
    floating_ip: str
    #: The same for all of a project's servers on one host.
    host_id: str


class Project:
    """All its ports are in one security group, which is made at once."""

    def __init__(self, api: Any, offer: Offer, name: str) -> None:
        self.offer, self.name = offer, name
        self._compute, self._network = api.compute, api.network
        self._cidrs = iter(_CIDRS)
        self._group = self._make(
            self._network.create_security_group, name=name
        )
        self.allow(
            '0.0.0.0/0', protocol='tcp', port_range_min=22, port_range_max=22
        )

    def allow(self, cidr: str, **traffic: object) -> None:
        self._network.create_security_group_rule(
            security_group_id=self._group.id,
            direction='ingress',
            remote_ip_prefix=cidr,
            **traffic,
        )

    def add_key(self, public_key: str) -> None:
        self._compute.create_keypair(name=self.name, public_key=public_key)

    def add_router(self) -> Any:
        gateway = {'network_id': self.offer.external_network.id}
        return self._make(
            self._network.create_router,
            name=self.name,
            external_gateway_info=gateway,
        )

    def add_network(self, router: Any) -> Any:
        network = self._make(self._network.create_network, name=self.name)
        subnet = self._make(
            self._network.create_subnet,
            name=self.name,
            network_id=network.id,
            ip_version=4,
            cidr=next(self._cidrs),
        )
        # By position, as openstacksdk 4.14 renamed the parameter.
        self._network.add_interface_to_router(router, subnet.id)
        self.allow(subnet.cidr)
        return network

    def add_group(self, policy: str) -> str:
        group = self._compute.create_server_group(
            name=self.name, policy=policy
        )
        return str(group.id)

    def boot(self, role: str, network: Any, group: str, zone: str) -> Guest:
        """Return once it has a host, so that the next one can heed that."""
        name = f'{self.name}-{role}'
        port = self._make(
            self._network.create_port,
            name=name,
            network_id=network.id,
            security_group_ids=[self._group.id],
        )
        floating = self._make(
            self._network.create_ip,
            floating_network_id=self.offer.external_network.id,
            port_id=port.id,
        )
        server = self._compute.create_server(
            name=name,
            metadata={leftovers.TAG: self.name},
            tags=[leftovers.TAG],
            image_id=self.offer.image.id,
            flavor_id=self.offer.flavor.id,
            key_name=self.name,
            has_config_drive=True,
            networks=[{'port': port.id}],
            scheduler_hints={'group': group},
            **({'availability_zone': zone} if zone else {}),
        )
        server = self._wait(server.id, lambda found: bool(found.host_id))
        address = port.fixed_ips[0]['ip_address']
        return Guest(
            server.id, address, floating.floating_ip_address, server.host_id
        )

    def wait_until_active(self, guest: Guest) -> None:
        self._wait(guest.id, lambda found: found.status == 'ACTIVE')

    def _wait(self, server_id: str, is_ready: Callable[[Any], bool]) -> Any:
        def look() -> Any:
            return apis.retrying()(self._compute.get_server, server_id)

        server = tenacity.Retrying(
            retry=tenacity.retry_if_result(
                lambda found: found.status != 'ERROR' and not is_ready(found)
            ),
            wait=tenacity.wait_fixed(1),
            stop=tenacity.stop_after_delay(_BUILD_S),
            retry_error_callback=lambda _: look(),
        )(look)
        if server.status == 'ERROR' or not is_ready(server):
            late = f'it is {server.status} after {_BUILD_S} s'
            cause = (server.fault or {}).get('message', late)
            raise shell.Error(f'{server.name} did not boot: {cause}')
        return server

    def _make(self, create: Callable[..., Any], **fields: object) -> Any:
        made = create(description=self.name, **fields)
        # Tags are for people to filter by, and not every back end has them.
        with contextlib.suppress(exceptions.NotFoundException):
            self._network.set_tags(made, [leftovers.TAG])
        return made
