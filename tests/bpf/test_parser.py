# SPDX-License-Identifier: Apache-2.0
"""Damaged frames, given to programs that are attached to nothing."""

import collections
import random

import testtools

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import programs
from os_vif_internalport.bpf import table
from os_vif_internalport.bpf.policy import rulebook
from os_vif_internalport.bpf.policy import rules
from tests.bpf import cloud
from tests.bpf import frames
from tests.bpf import host
from tests.bpf import talks

GO_ON, DROP = -1, 2
MAC = bytes.fromhex('fa163e000001')
ADDRESSES = [rules.network(each) for each in ('192.0.2.1', '2001:db8::1')]
ERRORS = {(frames.ICMP, kind) for kind in (3, 4, 5, 11, 12)}
ERRORS |= {(frames.ICMPV6, kind) for kind in range(128)}


def transport(frame, is_quoted=False):
    """Return a whole packet's source, protocol and payload, if it has them."""
    packet = frame[frames.ETHERNET :]
    if frame[12:14] == b'\x08\x00':
        length = None if is_quoted else int.from_bytes(packet[2:4], 'big')
        if int.from_bytes(packet[6:8], 'big') & 0x1FFF:
            return None
        return packet[12:16], packet[9], packet[4 * (packet[0] & 15) : length]
    protocol = packet[6]
    length = None if is_quoted else int.from_bytes(packet[4:6], 'big')
    rest = packet[40:][:length]
    while protocol in (0, 43, 44, 60):
        is_fragment = protocol == frames.FRAGMENT
        if is_fragment and int.from_bytes(rest[2:4], 'big') >> 3:
            return None
        protocol, rest = rest[0], rest[8 if is_fragment else 8 * rest[1] + 8 :]
    return packet[8:24], protocol, rest


class ParserTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.programs = programs.Programs()
        self.maps = self.programs.maps

    def set_rules(self, *given):
        sources = frozenset(rules.Source(MAC, each) for each in ADDRESSES)
        groups = (rules.Group('web', frozenset(given)),)
        ids = rulebook.Rulebook(self.maps).enter(
            rules.Filter(layout.Mode.STATEFUL, groups, sources)
        )
        # A test run comes from the loopback device, with no class id.
        port = layout.Port(*ids, qvb=1, generation=1)
        port.mode = layout.Mode.STATEFUL
        self.maps.put_port(0, port)
        table.Table(self.programs, 1024).open(0)

    def passing(self, program):
        chance = random.Random(0)
        world = cloud.RandomCloud(chance)
        world.ports = dict(list(world.ports.items())[:1])
        talker, results = talks.Talker(world), collections.Counter()
        while sum(results.values()) < (1_000_000 if host.FULL else 30_000):
            talk = talker.talk()
            talk.ports = (talk.ports[0] & 0xFFF, chance.choice((80, 81, 22)))
            for step in chance.choice(list(talker.kinds.values()))(talk):
                for frame in step.frames * 4:
                    if frame[12:14] in (b'\x08\x00', b'\x86\xdd'):
                        # The kernel refuses a frame with no room for IP.
                        frame = talks.damaged(chance, frame).ljust(54, b'\0')
                        result = self.programs.by_name[program].run(frame)
                        results[result] += 1
                        if result == GO_ON and transport(frame):
                            yield frame, *transport(frame)
        self.assertEqual({GO_ON, DROP}, results.keys())
        self.assertGreater(results[GO_ON], 500)
        self.assertEqual(
            results[DROP], sum(self.maps.report(0).drops.values())
        )

    def test_nothing_reaches_the_guest_but_what_is_allowed(self):
        direction = layout.Direction.TO_GUEST
        self.set_rules(
            *(rules.Rule(direction, v, frames.TCP, (80, 80)) for v in (4, 6))
        )
        for frame, _, protocol, payload in self.passing('qvb_ingress'):
            if payload and (protocol, payload[0]) in ERRORS:
                # It must be about an answer in such a connection.
                _, quoted, ports = transport(frame[:14] + payload[8:], True)
                found = (quoted, ports[:2])
                self.assertEqual((frames.TCP, b'\0P'), found, frame.hex())
            elif protocol == frames.ICMPV6:
                self.assertIn(payload[0], (130, 135, 136), frame.hex())
            else:
                found = (protocol, payload[2:4], len(payload) >= 20)
                self.assertEqual(
                    (frames.TCP, b'\0P', True), found, frame.hex()
                )

    def test_nothing_leaves_the_guest_from_a_forged_source(self):
        self.set_rules(
            *(rules.Rule(layout.Direction.FROM_GUEST, v) for v in (4, 6))
        )
        for frame, source, protocol, payload in self.passing('qvb_egress'):
            if any(source):
                own = [(MAC, each.address) for each in ADDRESSES]
                self.assertIn((frame[6:12], source.ljust(16, b'\0')), own)
            if (len(source), protocol) == (16, frames.ICMPV6):
                self.assertNotEqual(134, payload[0], frame.hex())
