# SPDX-License-Identifier: Apache-2.0
"""What an operator sees of the firewall is what it does to packets."""

import collections
import ipaddress
import pathlib
import random

import fixtures
import testtools

from os_vif_internalport import names
from os_vif_internalport.bpf import backend
from os_vif_internalport.bpf import events
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf.inspection import asking
from os_vif_internalport.bpf.policy import tries
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import query
from tests.bpf import case
from tests.bpf import cloud as cloud_
from tests.bpf import crowd
from tests.bpf import frames
from tests.bpf import host
from tests.bpf import talks
from tests.bpf.frames import ACK  # noqa: H301
from tests.bpf.frames import SYN  # noqa: H301

ALL = insight.Selection()


def look(at):
    with at.inside():
        return backend.Bpf().insight()


def flaws(at):
    with at.inside():
        return backend.Bpf().flaws()


class TestCase(crowd.CrowdTestCase):
    def setUp(self):
        super().setUp()
        self.host.start_agent(host.BPF, self.cloud)

    def counts(self, port_id=None):
        return {
            (r.group_id, r.direction.value, r.protocol, r.ports): r.connections
            for r in look(self.host).rules(port_id or self.port_id)
            if r.connections
        }

    def listed(self, selection=ALL):
        return [*look(self.host).connections([self.port_id], selection)]


class RulesTest(TestCase):
    def test_each_port_counts_the_connections_of_each_rule(self):
        other = self.cloud.add_port('web')
        self.host.follow(self.cloud)
        self.assertEqual(30, self.say(range(30), *crowd.HANDSHAKE))
        self.assertGoOn(self.connect(443, is_guests=True))
        self.assertEqual([False], self.host.passes(self.talk(22).tcp(SYN)))
        counted = {
            ('web', 'ingress', 6, (80, 80)): 30,
            ('web', 'egress', 6, (443, 443)): 1,
        }
        self.assertEqual((counted, {}), (self.counts(), self.counts(other)))

        self.cloud.rules['web'].insert(0, cloud_.rule('ingress', 'icmp'))
        self.host.follow(self.cloud)
        self.host.start_agent(host.BPF, self.cloud)
        self.host.kill_agent()
        self.assertEqual(counted, self.counts())

    def test_networks_of_one_service_are_counted_apart(self):
        self.cloud.rules['web'] = [
            cloud_.rule('ingress', 'tcp', (80, 80), source_ip_prefix=each)
            for each in ('198.51.100.0/24', '203.0.113.0/24')
        ]
        self.host.follow(self.cloud)
        self.connect(80)
        self.say(range(5), *crowd.HANDSHAKE)
        self.assertEqual(
            {'198.51.100.0/24': 1, '203.0.113.0/24': 5},
            {
                str(rule.remote): rule.connections
                for rule in look(self.host).rules(self.port_id)
                if rule.group_id
            },
        )

    def test_the_count_of_a_rule_goes_with_it(self):
        self.connect(80)
        counts = self.host.maps().by_name['uses2']
        self.assertEqual(1, len([*counts]))
        del self.cloud.rules['web'][0]
        self.host.follow(self.cloud)
        host.wait_for(lambda: not [*counts])


class ConnectionsTest(TestCase):
    def test_each_is_listed_as_it_was_opened(self):
        inward = self.connect(80)
        outward = self.talk(443, is_guests=True, peer='2001:db8:1::7')
        self.host.passes(outward.udp())
        found = sorted(self.listed())
        self.assertEqual(
            [
                (
                    *('egress', 'udp', '2001:db8::1', outward.ports[0]),
                    *('2001:db8:1::7', 443, 'UNREPLIED'),
                ),
                (
                    *('ingress', 'tcp', case.PEER, inward.ports[0]),
                    *('192.0.2.1', 80, 'ESTABLISHED'),
                ),
            ],
            [each[1:8] for each in found],
        )
        for each in found:
            self.assertEqual('web', each.security_group)
            self.assertLess(each.age_s, 30)
        peer = ipaddress.ip_address(case.PEER)
        for fields, expected in (
            ({'address': peer}, found[1:]),
            ({'protocol': 17}, found[:1]),
            ({'destination_port': 443}, found[:1]),
            ({'address': peer, 'destination_port': 443}, []),
        ):
            listed = self.listed(insight.Selection(**fields))
            self.assertEqual(
                [c[:8] for c in expected], [c[:8] for c in listed]
            )

    def test_one_that_is_ended_is_revived_by_neither_side(self):
        self.cloud.rules['web'].append(cloud_.rule('egress'))
        self.host.follow(self.cloud)
        kept = self.connect(443, is_guests=True)
        session, stream = self.connect(80), self.talk(80)
        steps = [
            *(stream.udp(back) for back in (False, True)),
            *(session.tcp(ACK, back) for back in (False, True)),
        ]
        self.assertEqual([True] * 4, self.host.passes(*steps))
        to_80 = insight.Selection(destination_port=80)
        ended = look(self.host).end_connections([self.port_id], to_80)
        self.assertEqual(['tcp', 'udp'], sorted(c.protocol for c in ended))
        for _ in range(2):
            self.assertEqual([False] * 4, self.host.passes(*steps[::-1]))
            self.assertEqual([], self.listed(to_80))
            self.assertGoOn(kept)
            self.host.start_agent(host.BPF, self.cloud)
        self.assertEqual([True] * 3, self.host.passes(*session.handshake()))

    def test_those_that_are_ended_give_their_room(self):
        self.host.start_agent(
            host.BPF, self.cloud, bpf_connections_per_port=64
        )
        self.assertEqual(64, self.say(range(64), *crowd.HANDSHAKE))
        self.assertEqual(0, self.say(range(64, 128), *crowd.HANDSHAKE))
        ended = look(self.host).end_connections([self.port_id], ALL)
        self.assertEqual(64, len([*ended]))
        self.assertEqual(64, self.say(range(64, 128), *crowd.HANDSHAKE))

    def test_the_next_port_in_a_slot_is_not_taken_for_the_last(self):
        seen, first = look(self.host), self.port_id
        self.cloud = self.cloud.without(first)
        self.host.follow(self.cloud)
        self.port_id = self.cloud.add_port('web')
        self.host.follow(self.cloud)
        self.assertEqual([0], [*self.host.maps().ids().values()])
        connection = self.connect(80)
        self.assertEqual([], [*seen.end_connections([first], ALL)])
        self.assertGoOn(connection)


class DropsTest(TestCase):
    def follower(self, kind=layout.EventKind.DROP):
        maps = self.host.maps()
        follower, slots = events.Follower(maps, kind), maps.ids().values()
        self.assertEqual([], [*follower.poll(slots)])
        return lambda: {each.port_id: each for each in follower.poll(slots)}

    def test_each_follower_sees_each_drop_once(self):
        polls = [self.follower(), self.follower()]
        talk = self.talk(22)
        self.host.passes(talk.tcp(SYN), self.talk(80).tcp(SYN))
        for poll in polls:
            [event] = poll()[self.port_id].events
            self.assertIs(layout.Verdict.NO_RULE, event.verdict)
            self.assertEqual(talk.tcp(SYN).frames[0][6:], event.frame[6:])
            self.assertEqual(22, event.flow.local_port)
            self.assertEqual({}, poll())

    def test_a_flood_is_counted_and_hides_no_other_ports_drop(self):
        quiet = self.cloud.add_port('web')
        self.host.follow(self.cloud)
        poll, flood = self.follower(), self.talk(22).udp()
        flood = flood._replace(frames=flood.frames * 500)
        self.host.passes(flood, self.talk(22, port_id=quiet).udp(), flood)
        self.assertEqual(
            {self.port_id: (64, 936), quiet: (1, 0)},
            {p: (len(b.events), b.missed) for p, b in poll().items()},
        )
        self.assertEqual(1000, look(self.host).drops(self.port_id)['no_rule'])

    def test_nothing_is_recorded_once_nobody_follows(self):
        maps = self.host.maps()
        self.follower()
        host.wait_for(lambda: not [*maps.by_name['rings2']])
        self.host.passes(self.talk(22).udp())
        self.assertFalse(any(b''.join(maps.by_name['recorded2'].values())))


class ProbesTest(TestCase):
    def damage(self, trie, change):
        """Change each of its entries, and return what the probes find."""
        entries = self.host.maps().by_name[trie]
        for key in [*entries]:
            change(entries, key)
        found = flaws(self.host)
        self.host.start_agent(host.BPF, self.cloud)
        self.assertEqual({}, flaws(self.host))
        self.assertFiltered()
        return found[self.port_id]

    def test_they_leave_no_trace(self):
        def traces():
            names = ('drops2', 'recorded2', 'connections2', 'datagrams2')
            found = [b''.join(maps.by_name[name].values(1)) for name in names]
            return found, [*maps.by_name['uses2']]

        maps = self.host.maps()
        [*events.Follower(maps, layout.EventKind.DROP).poll([0])]
        before = traces()
        self.assertEqual({}, flaws(self.host))
        self.assertEqual(before, traces())
        self.assertFiltered()
        self.assertNotEqual(before, traces())

    def test_no_address_pair_makes_them_fail(self):
        port = self.cloud.ports[self.port_id]
        del port.addresses[1:]
        self.patch(cloud_, 'PAIR_MAC', '03:bf:c0:00:02:f8')
        port.has_pair = True
        self.host.start_agent(host.BPF, self.cloud)
        self.assertEqual({}, flaws(self.host))

    def test_they_find_a_lookup_that_is_lost(self):
        said = self.damage(tries.SERVICES, lambda trie, key: trie.discard(key))
        self.assertRegex(said, 'it drops .* port (80|443), which .* allow')

    def test_they_find_a_port_that_no_rule_opens(self):
        def open_another(trie, key):
            *head, port = layout.SERVICE_KEY.unpack(key)
            other = layout.SERVICE_KEY.pack(*head, b'\x30' + port[1:])
            trie.put(other, trie.get(key))

        said = self.damage(tries.SERVICES, open_another)
        self.assertRegex(said, r'it passes .* port 12\d+, which .* forbid')

    def test_they_find_a_program_that_checks_no_source(self):
        folder = self.useFixture(fixtures.TempDir()).path
        faulty = host.compile_with(
            pathlib.Path(folder), 'judge.h', '!is_checked &&', 'is_checked &&'
        )
        self.host.start_agent(host.BPF, self.cloud, faulty)
        self.assertIn('from 198.51.100.253', flaws(self.host)[self.port_id])


class RandomTest(testtools.TestCase):
    def test_probes_find_no_flaw_and_explain_agrees_with_packets(self):
        at, chance = self.useFixture(host.Host(False)), random.Random(1)
        cloud, fates = cloud_.RandomCloud(chance), collections.Counter()
        at.start_agent(host.BPF, cloud)
        for change in cloud.changes()[: None if host.FULL else 2]:
            change()
            at.follow(cloud)
            at.empty_tables()
            self.assertEqual({}, flaws(at))
            for number in range(100):
                step, question = self.any_packet(cloud, number)
                with at.inside():
                    port = names.Port.of_short_id(step.port_id[:11])
                    told = asking.ask(port, question)
                passes = at.passes(step) == [True]
                self.assertEqual(passes, told.fate is query.Fate.PASSED, told)
                self.assertNotIn('no stored rule', told.path[-1])
                fates[passes] += 1
        self.assertGreater(min(fates[True], fates[False]), 20)

    def any_packet(self, cloud, number):
        chance = cloud.chance
        ends = [
            (id_, p.end(v)) for id_, p in cloud.ports.items() for v in (4, 6)
        ]
        port_id, guest = chance.choice([each for each in ends if each[1]])
        peers = [end.address for _, end in ends if end and end != guest]
        peer = chance.choice(
            [p for p in peers if (':' in p) == (guest.version == 6)]
            + [*cloud_.OUTSIDE[guest.version]]
        )
        is_guests = chance.random() < 0.5
        ports = (20000 + number, chance.choice(cloud_.SERVICES))
        other = frames.End(cloud_.OUTSIDE_MAC, peer)
        talk = talks.Talk(port_id, guest, other, is_guests, ports)
        protocol, step = chance.choice([(6, talk.tcp(SYN)), (17, talk.udp())])
        return step, query.Question(
            query.Direction.EGRESS if is_guests else query.Direction.INGRESS,
            protocol,
            ipaddress.ip_address(peer),
            *ports[::-1],
            guest=ipaddress.ip_address(guest.address),
        )
