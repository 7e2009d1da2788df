# SPDX-License-Identifier: Apache-2.0
"""``explain`` says what the kernel does with a real packet."""

import collections
import ipaddress
import itertools
import json
import subprocess

from scapy.layers import inet
from scapy.layers import inet6

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from tests import compute_host
from tests.operate import guests

GROUPS = [f'{digit * 8}-0000-4000-8000-000000000000' for digit in '1234']
WEB, *_, STATELESS = GROUPS
PORTS = (22, 53, 67, 68, 80, 443, 546, 547, 8080)
ICMP_TYPES = {4: (0, 8, 13), 6: (128, 129, 134, 135)}
GRE = 47
NETWORKS = {4: '198.51.100.0/28', 6: '2001:db8:1::/64'}
FAR = {4: '198.51.100.99', 6: '2001:db8:2::9'}
PAIRED = {4: '203.0.113.5', 6: '2001:db8:3::5'}
FOREIGN_RULES = (
    'iptables -I FORWARD -p tcp --dport 8080 -j DROP',
    'ip6tables -I FORWARD -p udp ! --dport 0:546 -j ACCEPT',
    'iptables -t mangle -I FORWARD -p 47 -s 198.51.100.99 -j DROP',
    'ip6tables -t raw -I PREROUTING -p tcp --dport 443 -j DROP',
)


class ExplainTest(guests.TestCase):
    def random_rule(self, group):
        chance = self.chance
        direction = chance.choice(('ingress', 'egress'))
        version = chance.choice((4, 6))
        protocol = chance.choice(('tcp', 'tcp', 'udp', 'icmp', '47', None))
        ports, more = (None, None), {'stateful': group != STATELESS}
        if protocol in ('tcp', 'udp') and chance.random() < 0.8:
            ports = sorted(chance.choices(PORTS, k=2))
        elif protocol == 'icmp' and chance.random() < 0.6:
            ports = (chance.choice(ICMP_TYPES[version]), None)
        if protocol is None or chance.random() < 0.3:
            more['remote_group_id'] = chance.choice(GROUPS)
        elif chance.random() < 0.3:
            end = 'source' if direction == 'ingress' else 'dest'
            more[f'{end}_ip_prefix'] = NETWORKS[version]
        return guests.rule(direction, version, protocol, ports, **more)

    def random_case(self, source_port):
        """Return a guest, a question, and whether the real packet passes."""
        chance = self.chance
        guest, version = chance.choice(self.guests), chance.choice((4, 6))
        is_egress = chance.random() < 0.5
        peer = chance.choice([g for g in self.guests if g is not guest])
        remote = chance.choice((guests.REMOTE, FAR, peer.addresses))[version]
        own = chance.choice([None] * 5 + [PAIRED[version]])
        mac = chance.choice([None] * 9 + [guests.REMOTE_MAC])
        protocol = chance.choice(
            (
                protocols.TCP,
                protocols.UDP,
                protocols.UDP,
                protocols.ICMP[version],
                GRE,
            )
        )
        port, kind = chance.choice(PORTS), chance.choice(ICMP_TYPES[version])
        if protocol == protocols.UDP and port in (67, 68, 546, 547):
            source_port = port ^ (7 if version == 4 else 1)
        ends = {'sport': source_port, 'dport': port}
        payload = {
            protocols.TCP: inet.TCP(**ends),
            protocols.UDP: inet.UDP(**ends),
            protocols.ICMP[4]: inet.ICMP(type=kind, id=source_port),
            protocols.ICMP[6]: inet6.ICMPv6EchoRequest(
                type=kind, id=source_port
            ),
        }.get(protocol, protocol)
        is_established = False
        if protocol == protocols.UDP and source_port > 1023:
            request = inet.UDP(sport=port, dport=source_port)
            is_established = guest.passes(not is_egress, remote, request, own)
        question = query.Question(
            direction=list(query.Direction)[is_egress],
            protocol=protocol,
            remote=ipaddress.ip_address(remote),
            destination_port=port,
            source_port=source_port,
            icmp_type=kind,
            guest=own and ipaddress.ip_address(own),
            guest_mac=mac and protocols.mac_number(mac),
            is_established=is_established,
        )
        passes = guest.passes(is_egress, remote, payload, own, mac)
        if source_port < 1024 or protocol == GRE:
            # Or a later packet would belong to this one's connection.
            subprocess.run(
                ['conntrack', '-F'], check=True, capture_output=True
            )
        return guest, question, passes

    def test_it_agrees_with_real_packets(self):
        chance = self.chance
        for groups in itertools.combinations(GROUPS[:-1], 2):
            self.add_guest(list(groups))
        self.add_guest([WEB], pairs=('203.0.113.0/28', PAIRED[6]))
        self.add_guest([STATELESS])
        self.add_guest([], is_secured=False)
        self.secure(
            {
                group: [self.random_rule(group) for _ in range(8)]
                for group in GROUPS
            }
        )
        for command in FOREIGN_RULES:
            compute_host.run(*command.split())
        snapshot = self.read_firewall()
        fates = collections.Counter()
        for source_port in chance.sample(range(10_000, 60_000), 250):
            guest, question, passes = self.random_case(source_port)
            told = snapshot.explain(guest.in_firewall, question)
            fate = query.Fate.PASSED if passes else query.Fate.DROPPED
            self.assertEqual(fate, told.fate, f'{question}: {told}')
            fates[passes, question.is_established] += 1
        self.assertGreater(min(fates[True, False], fates[False, False]), 40)
        self.assertGreater(fates[True, True], 5)

    def test_it_says_in_plain_words_which_rule_decides(self):
        guest, peer = self.add_guest([WEB]), self.add_guest([WEB])
        rule = guests.rule('ingress', 4, 'tcp', (22, 22), remote_group_id=WEB)
        self.secure({WEB: [rule]})

        def explain(arguments, status=0):
            return self.internalport(
                f'explain --port {guest.port.id[:11]} --protocol tcp '
                f'--dst-port 22 {arguments}',
                status,
            ).stdout

        inbound = '--direction ingress --address'
        said = explain(f'{inbound} {peer.addresses[4]}')
        self.assertIn(
            'a rule allows tcp to port 22 from a member of remote group '
            f'{WEB[:20]}',
            said,
        )
        self.assertRegex(said, 'It passes.\nDecided by: .*--dport 22 .*RETURN')
        self.assertLess(len(said.splitlines()), 7)
        said = explain(f'{inbound} 198.51.100.7')
        self.assertIn(f'to {guest.addresses[4]} port 22\n', said)
        self.assertIn('198.51.100.7 is not a member\nIt is dropped.', said)
        said = explain(
            '--direction egress --address 198.51.100.7 '
            '--guest-address 192.0.2.99 -f json'
        )
        self.assertIn("neither the port's own", json.loads(said)['path'][-1])

        compute_host.run(
            *[
                'iptables',
                '-I',
                'FORWARD',
                '-m',
                'ttl',
                '--ttl-eq',
                '1',
                '-j',
                'DROP',
            ]
        )
        said = explain(f'{inbound} 198.51.100.7', status=1)
        self.assertIn('cannot follow "-m ttl"', said)


class IndexedExplainTest(ExplainTest):
    firewall_driver = firewall.INDEXED
    seed = 2


class BadQuestionTest(guests.TestCase):
    def test_each_is_refused_with_its_cause(self):
        port = self.bound_port()
        start = 'explain --direction egress --address 192.0.2.9 --port'
        for arguments, cause in (
            (f'{port.id} --protocol tcp', 'tcp needs --dst-port'),
            (f'{port.id} --protocol tpc', "'tpc' is not a protocol"),
            ('0a1b2c3d-4e --protocol icmp', 'no hybrid port 0a1b2c3d-4e'),
        ):
            done = self.internalport(f'{start} {arguments}', status=2)
            self.assertIn(cause, done.stderr)
