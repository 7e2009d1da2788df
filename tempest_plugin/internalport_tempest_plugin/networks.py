# SPDX-License-Identifier: Apache-2.0
"""A project's router, networks, ports and security group."""

import dataclasses
import ipaddress
from typing import Any

import fixtures
from tempest import config
from tempest.lib.common.utils import data_utils
from tempest.lib.common.utils import test_utils

from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.traffic import senders

CONF = config.CONF

#: Open for TCP and UDP. Beside these, only SSH and ICMP are.
IPERF_PORTS = senders.PORTS


@dataclasses.dataclass(frozen=True)
class Network:
    id: str
    cidr: ipaddress.IPv4Network
    gateway: str
    mtu: int


@dataclasses.dataclass(frozen=True)
class Port:
    id: str
    network: Network
    address: str
    mac: str

    def device(self, prefix: str) -> str:
        return (prefix + self.id)[:14]


def name() -> str:
    return str(data_utils.rand_name('internalport', CONF.resource_name_prefix))


class Networks(fixtures.Fixture):
    """All networks are behind one router, and all ports in one group."""

    def __init__(self, clients: Any) -> None:
        super().__init__()
        self._clients = clients
        self._cidrs = ipaddress.IPv4Network(
            CONF.network.project_network_cidr
        ).subnets(new_prefix=CONF.network.project_network_mask_bits)

    def _setUp(self) -> None:
        routers = self._clients.routers_client
        router = routers.create_router(name=name())['router']
        self.router_id: str = router['id']
        self._later(routers.delete_router, self.router_id)
        host = CONF.internalport.router_host
        if host and not router.get('distributed'):
            self.place_router(host)
        gateway = {'network_id': CONF.network.public_network_id}
        routers.update_router(self.router_id, external_gateway_info=gateway)

        groups = self._clients.security_groups_client
        group = groups.create_security_group(name=name())['security_group']
        self._group_id = group['id']
        self._later(groups.delete_security_group, self._group_id)
        self.allow('icmp')
        self.allow('ipv6-icmp', version=6)
        self.allow('tcp', 22, 22)
        for protocol in ('tcp', 'udp'):
            self.allow(protocol, IPERF_PORTS[0], IPERF_PORTS[-1])

    def place_router(self, host: str) -> None:
        client = self._clients.network_agents_client
        found = client.list_agents(binary='neutron-l3-agent', host=host)
        if not found['agents']:
            raise shell.Error(
                f'[internalport] router_host is {host}, which has no L3 agent'
            )
        wanted = found['agents'][0]['id']
        # Only a highly available one is scheduled before it has a port.
        hosting = self._clients.routers_client.list_l3_agents_hosting_router
        holders = {each['id'] for each in hosting(self.router_id)['agents']}
        for holder in holders - {wanted}:
            client.delete_router_from_l3_agent(holder, self.router_id)
        if wanted not in holders:
            client.create_router_on_l3_agent(wanted, router_id=self.router_id)

    def allow(
        self,
        protocol: str,
        first: int | None = None,
        last: int | None = None,
        version: int = 4,
    ) -> str:
        """Let traffic in, and return the id of the rule."""
        rules = self._clients.security_group_rules_client
        made = rules.create_security_group_rule(
            security_group_id=self._group_id,
            direction='ingress',
            ethertype=f'IPv{version}',
            protocol=protocol,
            port_range_min=first,
            port_range_max=last,
        )
        return str(made['security_group_rule']['id'])

    def add_network(self) -> Network:
        networks = self._clients.networks_client
        network = networks.create_network(name=name())['network']
        self._later(networks.delete_network, network['id'])
        cidr = next(self._cidrs)
        subnet = self._add_subnet(network['id'], ip_version=4, cidr=str(cidr))
        return Network(
            network['id'], cidr, subnet['gateway_ip'], network['mtu']
        )

    def add_ipv6(self, port: Port) -> str:
        """Give a port's network IPv6 too, and return the port's address."""
        subnet = self._add_subnet(
            port.network.id,
            ip_version=6,
            cidr=str(self._free_ipv6_cidr()),
            ipv6_address_mode='slaac',
            ipv6_ra_mode='slaac',
        )
        shown = self._clients.ports_client.show_port(port.id)['port']
        return next(
            str(each['ip_address'])
            for each in shown['fixed_ips']
            if each['subnet_id'] == subnet['id']
        )

    def _free_ipv6_cidr(self) -> ipaddress.IPv6Network:
        # The first /64 of Tempest's default is DevStack's public subnet, and
        # a router cannot be on both.
        subnets = self._clients.subnets_client.list_subnets(
            network_id=CONF.network.public_network_id, ip_version=6
        )['subnets']
        public = [ipaddress.IPv6Network(each['cidr']) for each in subnets]
        whole = ipaddress.IPv6Network(CONF.network.project_network_v6_cidr)
        for cidr in whole.subnets(new_prefix=64):
            if not any(map(cidr.overlaps, public)):
                return cidr
        raise shell.Error(
            f'[network] project_network_v6_cidr is {whole}, which has no /64 '
            "outside the public network's subnets"
        )

    def _add_subnet(self, network_id: str, **attributes: object) -> Any:
        subnet = self._clients.subnets_client.create_subnet(
            network_id=network_id, **attributes
        )['subnet']
        routers = self._clients.routers_client
        routers.add_router_interface(self.router_id, subnet_id=subnet['id'])
        self._later(
            routers.remove_router_interface,
            self.router_id,
            subnet_id=subnet['id'],
        )
        return subnet

    def add_port(self, network: Network) -> Port:
        ports = self._clients.ports_client
        port = ports.create_port(
            network_id=network.id, security_groups=[self._group_id]
        )['port']
        self._later(ports.delete_port, port['id'])
        address = port['fixed_ips'][0]['ip_address']
        return Port(port['id'], network, address, port['mac_address'])

    def add_floating_ip(self, port: Port) -> str:
        addresses = self._clients.floating_ips_client
        made = addresses.create_floatingip(
            floating_network_id=CONF.network.public_network_id, port_id=port.id
        )['floatingip']
        self._later(addresses.delete_floatingip, made['id'])
        return str(made['floating_ip_address'])

    def _later(self, undo: Any, *args: Any, **kwargs: Any) -> None:
        self.addCleanup(
            test_utils.call_and_ignore_notfound_exc, undo, *args, **kwargs
        )


class Limit(fixtures.Fixture):
    """A bandwidth limit on a port."""

    def __init__(
        self,
        clients: Any,
        port: Port,
        direction: str,
        kbit_s: int,
        burst_s: float,
    ) -> None:
        """The burst is what the limit lets pass in so many seconds."""
        super().__init__()
        self._clients, self._port_id = clients, port.id
        self._rule = {
            'direction': direction,
            'max_kbps': kbit_s,
            'max_burst_kbps': round(kbit_s * burst_s),
        }

    def _setUp(self) -> None:
        qos, ports = self._clients.qos_client, self._clients.ports_client
        policy_id = qos.create_qos_policy(name=name())['policy']['id']
        self.addCleanup(qos.delete_qos_policy, policy_id)
        rules = self._clients.qos_limit_bw_client
        rules.create_limit_bandwidth_rule(policy_id, **self._rule)
        ports.update_port(self._port_id, qos_policy_id=policy_id)
        self.addCleanup(ports.update_port, self._port_id, qos_policy_id=None)
