# SPDX-License-Identifier: Apache-2.0
"""A seeded, random set of ports and groups, which changes step by step."""

import dataclasses
import ipaddress
import uuid

from scapy.layers import inet
from scapy.layers import inet6
from scapy.layers import l2

from tests import neutron_agent

STATELESS = 'stateless'
GROUPS = ('web', 'db', 'open', STATELESS)
SERVICES = (22, 80, 443)
OUTSIDE_MAC = 'fa:16:3e:ff:ff:ff'
OUTSIDE = {4: '198.51.100.7', 6: '2001:db8:1::7'}
SPARE = {4: '192.0.2.250', 6: '2001:db8::fa'}


@dataclasses.dataclass
class Port:
    mac: str
    addresses: dict
    groups: list
    is_secured: bool = True
    has_pair: bool = False


class Cloud:
    def __init__(self, chance, port_count):
        self.chance = chance
        self.ports, self.trusted, self.gone = {}, [], {}
        self.rules = {group: [] for group in GROUPS}
        self._count = 0
        for group in GROUPS:
            for version in (4, 6):
                self._add_rule(group, 'egress', version, None)
            for _ in range(3):
                self.add_rule(group)
        for _ in range(port_count):
            self.add_port()
        self.add_trusted_port()

    def members(self):
        return {group: self.members_of(group) for group in self.rules}

    def members_of(self, group):
        return {
            f'IPv{version}': [
                (port.addresses[version], None)
                for port in self.ports.values()
                if group in port.groups
            ]
            for version in (4, 6)
        }

    def device(self, port_id):
        port = self.ports[port_id]
        return {
            'device': port_id,
            'device_owner': 'compute:nova',
            'network_id': 'net',
            'mac_address': port.mac,
            'fixed_ips': list(port.addresses.values()),
            'port_security_enabled': port.is_secured,
            'security_groups': port.groups,
            'security_group_source_groups': neutron_agent.source_groups(
                self.rules, port.groups
            ),
            'allowed_address_pairs': [
                {'mac_address': port.mac, 'ip_address': address}
                for address in (*SPARE.values(), '::ffff:192.0.2.251')
                if port.has_pair
            ],
        }

    def changes(self):
        return [
            *(
                self.add_port,
                self.remove_port,
                self.add_rule,
                self.revoke_rule,
            ),
            *(self.regroup, self.toggle_pair, self.toggle_security),
            *(self.add_trusted_port, self.remove_trusted_port),
        ]

    def add_port(self):
        port_id = self._new_id()
        addresses = {
            4: f'192.0.2.{self._count}',
            6: str(ipaddress.ip_address('2001:db8::') + self._count),
        }
        mac = f'fa:16:3e:00:00:{self._count:02x}'
        is_secured = self.chance.random() > 0.1
        self.ports[port_id] = Port(mac, addresses, self._groups(), is_secured)

    def remove_port(self):
        port_id = self.chance.choice(list(self.ports))
        self.gone[port_id] = self.ports.pop(port_id)

    def add_trusted_port(self):
        self.trusted.append(self._new_id())

    def remove_trusted_port(self):
        del self.trusted[:1]

    def add_rule(self, group=None):
        chance = self.chance
        version = chance.choice((4, 6))
        rule = self._add_rule(
            group or chance.choice(GROUPS),
            'ingress',
            version,
            chance.choice(('tcp', 'udp', 'icmp', None)),
        )
        if rule['protocol'] in ('tcp', 'udp'):
            port = chance.choice(SERVICES)
            rule.update(port_range_min=port, port_range_max=port)
        if chance.random() < 0.3:
            rule['remote_group_id'] = chance.choice(GROUPS)
        elif chance.random() < 0.3:
            rule['source_ip_prefix'] = OUTSIDE[version]

    def revoke_rule(self):
        rules = self.rules[self.chance.choice(self._any().groups)]
        if len(rules) > 1:
            rules.remove(self.chance.choice(rules))

    def regroup(self):
        self._any().groups = self._groups()

    def toggle_pair(self):
        port = self._any()
        port.has_pair = not port.has_pair

    def toggle_security(self):
        port = self._any()
        port.is_secured = not port.is_secured

    def conversation(self):
        """Return a label, and frames that go both ways at one port."""
        chance = self.chance
        stranger = Port(OUTSIDE_MAC[:-1] + 'e', SPARE, [])
        ports = dict.fromkeys(self.trusted, stranger) | self.gone | self.ports
        port_id, port = chance.choice(list(ports.items()))
        version = chance.choice((4, 6))
        kind = chance.choice(['tcp', 'tcp', 'udp', 'udp', 'ping', *_SPECIAL])
        if kind in _SPECIAL:
            frame = bytes(_SPECIAL[kind](port))
            return kind, [(port_id, side, frame) for side in (True, False)]

        near = (port.mac, port.addresses[version])
        if forged := chance.choice([None] * 4 + ['mac', 'address']):
            fake = (stranger.mac, near[1]), (port.mac, SPARE[version])
            near = fake[forged == 'address']
        far = (
            OUTSIDE_MAC,
            chance.choice((OUTSIDE, self._any().addresses))[version],
        )
        is_egress = chance.random() < 0.4
        ends = (near, far) if is_egress else (far, near)
        numbers = (chance.randrange(1024, 65536), chance.choice(SERVICES))
        frames = []
        for turn, payload in enumerate(_exchange(kind, version, *numbers)):
            source, target = ends[::-1] if turn % 2 else ends
            ip = inet.IP if version == 4 else inet6.IPv6
            frame = (
                l2.Ether(src=source[0], dst=target[0])
                / ip(src=source[1], dst=target[1])
                / payload
            )
            frames.append((port_id, is_egress != turn % 2, bytes(frame)))
        return f'forged {forged}' if forged else kind, frames

    def _add_rule(self, group, direction, version, protocol):
        rule = {
            'direction': direction,
            'ethertype': f'IPv{version}',
            'protocol': protocol,
            'stateful': group != STATELESS,
        }
        if rule not in self.rules[group]:
            self.rules[group].append(rule)
        return rule

    def _any(self):
        return self.chance.choice(list(self.ports.values()))

    def _groups(self):
        if self.chance.random() < 0.2:
            return [STATELESS]
        return self.chance.sample(GROUPS[:-1], self.chance.randint(1, 2))

    def _new_id(self):
        """Many ids share leading characters: up to ten, of a name's eleven."""
        self._count += 1
        while True:
            port_id = str(uuid.UUID(int=self.chance.getrandbits(128)))
            shared = self.chance.choice((0, 0, 1, 2, 5, 10))
            port_id = '77777777-7'[:shared] + port_id[shared:]
            taken = (*self.ports, *self.trusted, *self.gone)
            if port_id[:11] not in (each[:11] for each in taken):
                return port_id


def _exchange(kind, version, client, service):
    """A request, its answer, and the client's next packet."""
    there = {'sport': client, 'dport': service}
    back = {'sport': service, 'dport': client}
    if kind == 'udp':
        return [inet.UDP(**side) / b'data' for side in (there, back, there)]
    if kind == 'tcp':
        return [
            inet.TCP(**there, flags='S', seq=0),
            inet.TCP(**back, flags='SA', seq=0, ack=1),
            inet.TCP(**there, flags='A', seq=1, ack=1),
        ]
    if version == 4:
        return [inet.ICMP(type=code, id=client) for code in (8, 0, 8)]
    ask, answer = inet6.ICMPv6EchoRequest, inet6.ICMPv6EchoReply
    return [each(id=client) for each in (ask, answer, ask)]


def _dhcp(source, sport, dport):
    return lambda port: (
        l2.Ether(src=port.mac, dst='ff:ff:ff:ff:ff:ff')
        / inet.IP(src=source or port.addresses[4], dst='255.255.255.255')
        / inet.UDP(sport=sport, dport=dport)
    )


_SPECIAL = {
    'dhcp client': _dhcp('0.0.0.0', 68, 67),
    'dhcp server': _dhcp(None, 67, 68),
    'router advertisement': lambda port: (
        l2.Ether(src=port.mac, dst='33:33:00:00:00:01')
        / inet6.IPv6(src=port.addresses[6], dst='ff02::1')
        / inet6.ICMPv6ND_RA()
    ),
}
