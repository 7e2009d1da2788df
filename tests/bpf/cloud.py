# SPDX-License-Identifier: Apache-2.0
"""Ports and groups as Neutron's server describes them, set or at random."""

import copy
import dataclasses
import functools
import uuid

from neutron.db import securitygroups_rpc_base
from neutron_lib import constants

from tests import neutron_agent
from tests.bpf import frames

STATELESS, ADDRESS_GROUP, HUGE = 'stateless', 'addresses', 'huge'
GROUPS = ('web', 'db', 'odd', STATELESS)
SERVICES = (22, 53, 80, 443, 1023, 1024, 1025, 8080)
OUTSIDE_MAC = 'fa:16:3e:ff:ff:ff'
OUTSIDE = {
    4: ('198.51.100.7', '198.51.100.130', '203.0.113.9'),
    6: ('2001:db8:1::7', '2001:db8:1:8000::2', '2001:db8:2::9'),
}
NETWORKS = {
    4: ('198.51.100.0/25', '198.51.100.0/24', '203.0.113.9', '0.0.0.0/0'),
    6: ('2001:db8:1::/49', '2001:db8:1::/48', '2001:db8:2::9', '::/0'),
}
PAIR_MAC = 'fa:16:3e:00:aa:aa'
PAIR_NETWORKS = ('192.0.2.248/30', '2001:db8::f8/126')
# ip6tables takes these for extension headers, and Neutron's API has them.
PROTOCOLS = (*constants.IP_PROTOCOL_MAP, '6', '17', '200', '0')
_WITH_PORTS = ('tcp', 'udp', 'sctp', 'dccp', 'udplite', '6', '17')


@dataclasses.dataclass
class Port:
    mac: str
    addresses: list
    groups: list
    is_secured: bool = True
    has_pair: bool = False
    #: The addresses of further pairs, with the port's own MAC.
    pairs: tuple = ()

    @property
    def is_stateful(self):
        return self.is_secured and STATELESS not in self.groups

    def end(self, version=4):
        ends = (frames.End(self.mac, each) for each in self.addresses)
        return next((each for each in ends if each.version == version), None)


def rule(direction, protocol=None, ports=None, version=4, **more):
    first, last = ports or (None, None)
    return {
        'direction': direction,
        'ethertype': f'IPv{version}',
        'protocol': protocol,
        'port_range_min': first,
        'port_range_max': last,
        **more,
    }


class Cloud:
    def __init__(self):
        self.ports, self.trusted, self.rules = {}, [], {}
        self.address_group = []
        #: Further ones, by id.
        self.address_groups = {}
        self._count = 0

    def add_port(self, *groups):
        port_id, number = self.new_id(), self._count
        addresses = [f'192.0.2.{number}', f'2001:db8::{number:x}']
        mac = f'fa:16:3e:00:00:{number:02x}'
        self.ports[port_id] = Port(mac, addresses, list(groups))
        return port_id

    def without(self, port_id):
        rest = copy.deepcopy(self)
        del rest.ports[port_id]
        return rest

    def update_of(self, port_id):
        """Return what the agent does with its driver, for that alone."""
        return functools.partial(_update, self.device(port_id))

    def new_id(self):
        self._count += 1
        return str(uuid.UUID(int=self._count << 100))

    def members(self):
        found = {
            group: [
                address
                for port in self.ports.values()
                for address in port.addresses
                if group in port.groups
            ]
            for group in self.rules
        }
        found |= {ADDRESS_GROUP: self.address_group, **self.address_groups}
        return {
            group: {
                'IPv4': [(a, None) for a in addresses if ':' not in a],
                'IPv6': [(a, None) for a in addresses if ':' in a],
            }
            for group, addresses in found.items()
        }

    def device(self, port_id):
        port = self.ports[port_id]
        device = {
            'device': port_id,
            'device_owner': 'compute:nova',
            'network_id': 'net',
            'project_id': 'tenant',
            'mac_address': port.mac,
            'fixed_ips': port.addresses,
            'port_security_enabled': port.is_secured,
            'security_groups': port.groups,
            'security_group_rules': [],
            'security_group_source_groups': neutron_agent.source_groups(
                self.rules, port.groups
            ),
            'allowed_address_pairs': [
                {'mac_address': PAIR_MAC, 'ip_address': network}
                for network in PAIR_NETWORKS
                if port.has_pair
            ]
            + [
                {'mac_address': port.mac, 'ip_address': address}
                for address in port.pairs
            ],
        }
        server = securitygroups_rpc_base.SecurityGroupInfoAPIMixin()
        server._apply_provider_rule(None, {port_id: device})
        return device


def remove_a_stranger(driver):
    with driver.defer_apply():
        driver.remove_trusted_ports(['stranger'])


def _update(device, driver):
    driver.update_port_filter(device)


class RandomCloud(Cloud):
    """It has one port of each odd kind, and others that come and go."""

    def __init__(self, chance):
        super().__init__()
        self.chance = chance
        self.rules = {group: [] for group in GROUPS}
        for group in GROUPS:
            self._add(group, rule('egress', 'icmp'))
            for _ in range(16):
                self.add_rule(group)
        for version in (4, 6):
            self._add('web', rule('egress', version=version))
            self._add('db', rule('ingress', version=version))
        self.rules[HUGE] = [
            rule('ingress', 'tcp', (port, port + port % 3), 4 + port % 2 * 2)
            for port in range(9, 5009, 5)
        ]
        kinds = [[group] for group in (*GROUPS, HUGE)] + [['web']] * 3
        ports = [self.ports[self.add_port(*groups)] for groups in kinds]
        ports[0].has_pair = ports[3].has_pair = True
        ports[-1].is_secured = False
        del ports[-2].addresses[1:], ports[-3].addresses[:]
        self.trusted.append(self.new_id())
        self.change_address_group()

    def changes(self):
        return [
            *(self.add_rule, self.revoke_rules, self.change_address_group),
            *(self.regroup, self.toggle_pairs, self.toggle_security),
            *(self.readdress, self.replace_port),
        ]

    def add_rule(self, group=None):
        chance = self.chance
        version = chance.choice((4, 6))
        direction = chance.choice(('ingress', 'egress'))
        common = ('tcp', 'udp', 'icmp', chance.choice(_WITH_PORTS))
        protocol = chance.choice((*common, chance.choice(PROTOCOLS), None))
        if protocol in ('ipv6-icmp', 'icmpv6'):
            version = 6
        ports = None
        if protocol in _WITH_PORTS and chance.random() < 0.9:
            first = chance.choice(SERVICES)
            ports = (first, first + chance.choice((0, 0, 1, 400, 57000)))
        elif protocol == 'icmp' and chance.random() < 0.7:
            kinds = (0, 3, 8, 13, 255) if version == 4 else (1, 128, 129, 255)
            ports = (chance.choice(kinds), chance.choice((None, 0, 1)))
        new = rule(direction, protocol, ports, version)
        end = 'source' if direction == 'ingress' else 'dest'
        remotes = [
            {'remote_group_id': chance.choice(GROUPS)},
            {'remote_address_group_id': ADDRESS_GROUP},
            {f'{end}_ip_prefix': chance.choice(NETWORKS[version][:3])},
        ]
        if protocol not in (None, '0', 'ip', 'hopopt'):
            remotes += [{}, {f'{end}_ip_prefix': NETWORKS[version][3]}]
        self._add(group or chance.choice(GROUPS), new | chance.choice(remotes))

    def revoke_rules(self):
        for group in GROUPS:
            rules = self.rules[group]
            for gone in self.chance.sample(rules[1:], 4):
                rules.remove(gone)
                self.add_rule(group)
        for version in (4, 6):
            wide = rule('egress', version=version, stateful=True)
            if self.chance.random() < 0.5:
                self._add('web', wide)
            elif wide in self.rules['web']:
                self.rules['web'].remove(wide)

    def change_address_group(self):
        self.address_group = [
            self.chance.choice(NETWORKS[version]) for version in (4, 6)
        ]

    def regroup(self):
        self._any().groups = self.chance.choice(
            [
                [STATELESS],
                *(self.chance.sample(GROUPS[:3], n) for n in (0, 1, 2)),
            ]
        )

    def toggle_pairs(self):
        for port in self.ports.values():
            port.has_pair ^= self.chance.random() < 0.6

    def toggle_security(self):
        was_open = [p for p in self.ports.values() if not p.is_secured]
        self._any().is_secured = False
        for port in was_open:
            port.is_secured = True

    def readdress(self):
        port = self._any()
        number = self.chance.randrange(200, 240)
        port.addresses = [f'192.0.2.{number}', *port.addresses[1:]]

    def replace_port(self):
        gone = self.chance.choice(list(self.ports))
        self.add_port(*self.ports.pop(gone).groups)

    def _add(self, group, new):
        new['stateful'] = group != STATELESS
        self.rules[group].append(new)

    def _any(self):
        return self.chance.choice(list(self.ports.values()))
