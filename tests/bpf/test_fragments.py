# SPDX-License-Identifier: Apache-2.0
"""Fragments come in any order, but only between parties that may talk."""

import itertools
import random

from os_vif_internalport.bpf import table
from tests.bpf import case
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host

PEERS = (case.PEER, '2001:db8:1::7')
STRANGERS = ('203.0.113.9', '2001:db8:2::9')
#: More than a port remembers first fragments.
MANY = 300


class FragmentTest(case.GuestTestCase):
    """The guest may ask its peers over UDP, and serves them over TCP."""

    def setUp(self):
        super().setUp()
        self.cloud.rules['web'] = [
            cloud_.rule(direction, protocol, (port, port), version, **{end: p})
            for direction, protocol, port, end in (
                ('egress', 'udp', 443, 'dest_ip_prefix'),
                ('ingress', 'tcp', 80, 'source_ip_prefix'),
            )
            for version, p in zip((4, 6), PEERS)
        ]
        self.cloud.rules['other'] = [cloud_.rule('ingress', 'udp')]
        self.neighbour = self.cloud.add_port('other')
        self.host.start_agent(host.BPF, self.cloud)
        self._ids = itertools.count(1)

    def pieces(self, talk, back=False, protocol=frames.UDP, size=600):
        """Return a step for each of a datagram's three fragments."""
        ports = talk.ports[:: -1 if back else 1]
        data = bytes(2 * size)
        if protocol == frames.UDP:
            payload = frames.udp(ports, data)
        else:
            numbers = (7_000_001, 1001)[:: 1 if back else -1]
            payload = frames.tcp(ports, frames.ACK, *numbers, data)
        return self.cut(talk, back, protocol, payload, size)

    def cut(self, talk, back, protocol, payload, size, ident=None):
        ends = talk.ends[:: -1 if back else 1]
        sent = frames.fragments(
            *ends, protocol, payload, ident or next(self._ids), size=size
        )
        is_from_guest = talk.is_guests != back
        return [host.Step(talk.port_id, is_from_guest, [f]) for f in sent]

    def ask(self, peer):
        talk = self.talk(443, True, peer=peer)
        self.assertEqual([True], self.host.passes(talk.udp()))
        return talk

    def assertAllPass(self, steps):
        self.assertEqual([True] * len(steps), self.host.passes(*steps))

    def assertNonePasses(self, steps):
        self.assertEqual([False] * len(steps), self.host.passes(*steps))

    def test_they_pass_in_every_order_by_a_rule_or_a_connection(self):
        for peer, order in itertools.product(
            PEERS, itertools.permutations(range(3))
        ):
            self.host.empty_tables()
            query = self.talk(443, True, peer=peer)
            served = self.connect(80, peer=peer)
            for talk, back, protocol in (
                *((query, back, frames.UDP) for back in (False, True)),
                *((served, back, frames.TCP) for back in (True, False)),
            ):
                pieces = self.pieces(talk, back, protocol)
                self.assertAllPass([pieces[at] for at in order])

    def test_a_fragmented_segment_can_be_acknowledged(self):
        talk = self.connect(80)
        self.assertAllPass(self.pieces(talk, protocol=frames.TCP))
        answers = (
            talk.segment(True, frames.ACK, 7_000_001, 1001 + length)
            for length in (100_000, 1200)
        )
        self.assertEqual([False, True], self.host.passes(*answers))

    def test_an_early_one_needs_a_rule_or_a_connection_and_a_true_source(self):
        for peer, stranger in zip(PEERS, STRANGERS):
            unasked = self.talk(443, True, peer=peer)
            self.assertNonePasses(self.pieces(unasked, back=True)[1:])
            self.ask(peer)
            self.assertAllPass(self.pieces(unasked, back=True)[1:])
            self.assertNonePasses(self.pieces(unasked, False, frames.TCP)[1:])
            other = self.talk(443, True, peer=stranger)
            for back, protocol in itertools.product(
                (False, True), (frames.UDP, frames.TCP)
            ):
                self.assertNonePasses(self.pieces(other, back, protocol)[1:])
            own, remote = unasked.ends
            for forged in ({'mac': cloud_.PAIR_MAC}, {'address': stranger}):
                unasked.ends = (own._replace(**forged), remote)
                self.assertNonePasses(self.pieces(unasked)[1:])

    def test_a_true_first_one_does_not_vouch_for_a_forged_mac(self):
        talk = self.talk(443, True)
        payload = frames.udp(talk.ports, bytes(1200))
        first, *_ = self.cut(talk, False, frames.UDP, payload, 600, 7)
        talk.ends = (talk.ends[0]._replace(mac=cloud_.PAIR_MAC), talk.ends[1])
        _, *rest = self.cut(talk, False, frames.UDP, payload, 600, 7)
        self.assertEqual([True, False, False], self.host.passes(first, *rest))

    def test_the_rest_of_a_forbidden_datagram_is_dropped(self):
        for peer in PEERS:
            self.assertNonePasses(self.pieces(self.talk(22, True, peer=peer)))

    def test_a_revoked_connection_lets_none_through(self):
        talks = [self.ask(peer) for peer in PEERS]
        begun = [self.pieces(talk, back=True) for talk in talks]
        self.assertAllPass([first for first, *_ in begun])
        del self.cloud.rules['web'][:2]
        self.host.follow(self.cloud)
        for talk, (_, *rest) in zip(talks, begun):
            self.assertNonePasses(rest + self.pieces(talk, back=True)[::-1])

    def test_an_idle_connection_vouches_when_a_later_one_has_gone(self):
        idle = self.connect(80)
        pairs = self.host.maps().by_name['pairs2']
        # The sweep has come across it.
        host.wait_for(lambda: any(b''.join(pairs.values())[8:]))
        refused = self.talk(80)
        self.host.passes(
            refused.tcp(frames.SYN), refused.tcp(frames.RST, True)
        )
        self.assertAllPass(self.pieces(idle, True, frames.TCP)[::-1])

    def test_none_can_overwrite_the_ports(self):
        for peer in PEERS:
            talk = self.talk(80, peer=peer)
            pieces = self.pieces(talk, protocol=frames.TCP, size=16)
            self.assertEqual([False, True], self.host.passes(*pieces[1:3]))

    def test_nor_when_ipv6_headers_push_the_ports_further(self):
        for is_first_first, is_guests in ((True, False), (False, True)):
            talk = self.talk(
                443 if is_guests else 80, is_guests, peer=PEERS[1]
            )
            protocol = frames.UDP if is_guests else frames.TCP
            header = frames.udp if is_guests else frames.tcp
            payload = bytes([protocol, 3, 1, 28]) + bytes(28)
            payload += header(
                talk.ports, bytes(90) if is_guests else frames.SYN
            )
            payload = payload.ljust(128, b'\0')
            first, *_ = self.cut(talk, False, frames.OPTIONS, payload, 64, 7)
            low = self.cut(talk, False, protocol, payload, 32, 7)[1]
            one, other = (first, low) if is_first_first else (low, first)
            self.assertAllPass([one])
            for _ in range(MANY):
                self.host.passes(self.pieces(talk, protocol=protocol)[0])
            self.assertNonePasses([other])

    def test_they_take_no_entries_and_nothing_else_disturbs_them(self):
        talks = [self.ask(peer) for peer in PEERS]
        begun = [self.pieces(t, back=True) for t in talks for _ in range(MANY)]
        self.assertAllPass([first for first, *_ in begun])
        flood = self.talk(53, port_id=self.neighbour)
        self.assertAllPass([self.pieces(flood)[0] for _ in range(MANY)])
        self.cloud.rules['other'] = []
        self.host.follow(self.cloud)
        rest = [step for _, *later in begun for step in later]
        random.Random(0).shuffle(rest)
        self.assertAllPass(rest)
        maps = self.host.maps()
        self.assertEqual(2, table.fill(maps, maps.ports()[self.short_id])[0])
