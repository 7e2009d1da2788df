# SPDX-License-Identifier: Apache-2.0
"""What iptables shows of a port is what real packets have met."""

import ipaddress
import json
import os
import re

from scapy.layers import inet
from scapy.layers import inet6

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import query
from os_vif_internalport.kernel import conntrack
from tests.compute_host import run
from tests.operate import guests

WEB = '11111111-0000-4000-8000-000000000000'
INGRESS, EGRESS = query.Direction
FAR, FAR6 = guests.REMOTE.values()
RULES = [
    guests.rule('ingress', 4, 'tcp', (80, 81), source_ip_prefix=f'{FAR}/32'),
    guests.rule('ingress', 4, 'udp', remote_group_id=WEB),
    guests.rule(
        'egress', 4, 'udp', (53, 53), dest_ip_prefix='198.51.100.0/24'
    ),
    guests.rule('ingress', 6, 'icmp', (128, None)),
    guests.rule('egress', 6),
]
ANY = insight.Selection()


def tcp(flags, sport, dport, seq=1, ack=1):
    return inet.TCP(flags=flags, sport=sport, dport=dport, seq=seq, ack=ack)


def udp(sport, dport):
    return inet.UDP(sport=sport, dport=dport)


class IndexedInsightTest(guests.TestCase):
    firewall_driver = firewall.INDEXED

    def setUp(self):
        super().setUp()
        # The pair holds the other party's address too.
        self.guest = self.add_guest([WEB], pairs=('198.51.100.0/24',))
        self.peer = self.add_guest([WEB])
        self.unsecured = self.add_guest([], is_secured=False)
        self.secure({WEB: RULES})
        self.own_id, self.peer_id, self.unsecured_id = (
            guest.port.id[:11] for guest in self.guests
        )
        run('conntrack', '-F')

    def look(self):
        return conf.read().host().firewall.insight()

    def listed(self, selection=ANY, ports=None):
        found = self.look().connections(ports or [self.own_id], selection)
        return sorted(each[:8] for each in found)

    def test_rules_and_drops(self):
        before = run('iptables', '-S') + run('iptables', '-t', 'raw', '-S')
        seen = self.look()
        self.assertCountEqual(
            [self.own_id, self.peer_id, self.unsecured_id], seen.port_ids()
        )
        net = ipaddress.ip_network
        expected = [
            insight.Rule(INGRESS, 4, 6, (80, 81), remote=net(FAR)),
            insight.Rule(INGRESS, 4, 17, remote_group_id=WEB[:24]),
            insight.Rule(
                EGRESS, 4, 17, (53, 53), remote=net('198.51.100.0/24')
            ),
            insight.Rule(INGRESS, 6, 58, (128 << 8, 128 << 8 | 255)),
            insight.Rule(EGRESS, 6),
        ]
        self.assertEqual(expected, seen.rules(self.own_id))
        self.assertIsNone(seen.rules_aside(self.own_id))
        self.assertIn('no port security', seen.rules_aside(self.unsecured_id))

        for count, *frame in (
            (3, False, FAR, tcp('S', 1000, 22)),
            (2, False, FAR6, udp(1000, 53)),
            (4, True, FAR, udp(1000, 53), '203.0.113.99'),
            (1, True, FAR, udp(67, 68)),
            (1, True, FAR6, inet6.ICMPv6ND_RA()),
            (1, False, FAR, tcp('SF', 1000, 22)),
        ):
            for _ in range(count):
                self.assertFalse(self.guest.passes(*frame), frame)
        self.assertTrue(self.guest.passes(False, FAR, tcp('S', 1000, 81)))
        seen = self.look()
        self.assertEqual(
            {
                'no_rule': 5,
                'spoofed': 4,
                'server': 2,
                'invalid': 1,
                'other': 0,
            },
            seen.drops(self.own_id),
        )
        self.assertEqual({0}, {*seen.drops(self.peer_id).values()})
        self.assertEqual(
            before, run('iptables', '-S') + run('iptables', '-t', 'raw', '-S')
        )

        chain = re.search(rf'\S+-i{self.own_id[:10]}', before)[0]
        for odd in ('! -s 192.0.2.0/24', '-m ttl --ttl-eq 1'):
            run(*f'iptables -I {chain} 2 {odd} -j RETURN'.split())
            seen = self.look()
            self.assertEqual(expected, seen.rules(self.own_id))
            self.assertIn(odd, seen.rules_aside(self.own_id))
        run('iptables', '-I', 'FORWARD', '-j', 'ACCEPT')
        self.assertIn('may pass more', self.look().rules_aside(self.own_id))

    def test_connections_and_what_deleting_them_does(self):
        guest, own = self.guest, self.guest.addresses
        for each in (guest, self.peer):
            for is_egress, segment in (
                (False, tcp('S', 1000, 80, seq=0, ack=0)),
                (True, tcp('SA', 80, 1000, seq=0)),
                (False, tcp('A', 1000, 80)),
            ):
                self.assertTrue(each.passes(is_egress, FAR, segment))
        self.assertTrue(guest.passes(True, FAR, udp(2000, 53)))
        self.assertTrue(guest.passes(False, FAR, udp(53, 2000)))
        self.assertTrue(guest.passes(False, FAR6, inet6.ICMPv6EchoRequest()))
        dns, ping, web = (
            (self.own_id, *each)
            for each in (
                ('egress', 'udp', own[4], 2000, FAR, 53, 'REPLIED'),
                (
                    'ingress',
                    'ipv6-icmp',
                    FAR6,
                    None,
                    own[6],
                    None,
                    'UNREPLIED',
                ),
                ('ingress', 'tcp', FAR, 1000, own[4], 80, 'ESTABLISHED'),
            )
        )
        for expected, selection in (
            ([dns, ping, web], {}),
            ([dns, web], {'address': ipaddress.ip_address(FAR)}),
            ([ping], {'protocol': 58}),
            ([web], {'destination_port': 80}),
            ([], {'destination_port': 0}),
        ):
            self.assertEqual(
                expected, self.listed(insight.Selection(**selection))
            )
        self.assertEqual(4, len(self.listed(ports=self.look().port_ids())))
        self.assertEqual([], self.listed(ports=[self.unsecured_id]))

        far = insight.Selection(ipaddress.ip_address(FAR))
        ended = self.look().end_connections([self.own_id], far)
        self.assertEqual([dns, web], sorted(each[:8] for each in ended))
        self.assertEqual([ping], self.listed())
        self.assertFalse(guest.passes(False, FAR, udp(53, 2000)))
        self.assertFalse(guest.passes(True, FAR, tcp('A', 80, 1000)))
        self.assertTrue(self.peer.passes(True, FAR, tcp('A', 80, 1000)))
        # As its caveat says: a rule allows this one.
        self.assertTrue(guest.passes(False, FAR, tcp('A', 1000, 80)))
        self.assertEqual([ping, web], self.listed())


class StockInsightTest(IndexedInsightTest):
    firewall_driver = firewall.STOCK

    def test_the_commands_name_whole_ids_and_say_what_is_unknown(self):
        whole = self.guest.port.id
        self.assertTrue(self.guest.passes(True, FAR, udp(2000, 53)))
        self.assertFalse(self.guest.passes(True, FAR, udp(2000, 54)))
        for command, field, value, lack in (
            ('rules', 'port_range', '80:81', 'the security group of a rule'),
            ('drops', 'frames', 1, 'last wrote the rule'),
            ('connections --delete', 'source_port', 2000, 'takes a deleted'),
        ):
            done = self.internalport(f'{command} --port {whole} -f json')
            row = json.loads(done.stdout)[0]
            self.assertEqual((whole, value), (row['port'], row[field]))
            self.assertIn(lack, done.stderr)
        self.assertEqual([], self.listed())
        done = self.internalport('drops --follow', 2)
        self.assertIn('Leave out --follow', done.stderr)
        self.assertEqual('', done.stdout)

    def test_it_calls_none_ended_that_is_not(self):
        for number in (1, 2):
            self.assertTrue(self.guest.passes(True, FAR, udp(number, 53)))
        delete = conntrack.delete
        self.patch(conntrack, 'delete', lambda names: delete([*names][1:]))
        ending = self.look().end_connections([self.own_id], ANY)
        ended = next(ending)
        error = self.assertRaises(exception.HostError, next, ending)
        self.assertIn('still has 1', str(error))
        [left] = self.listed()
        self.assertNotEqual(ended[:8], left)

        seen = self.look()
        os.seteuid(65534)
        try:
            listing = seen.connections([self.own_id], ANY)
            error = self.assertRaises(exception.HostError, list, listing)
        finally:
            os.seteuid(0)
        self.assertIn('only root', str(error))
