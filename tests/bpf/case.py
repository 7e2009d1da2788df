# SPDX-License-Identifier: Apache-2.0
"""One guest with a web server, which may call nothing but port 443."""

import itertools

import testtools

from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host
from tests.bpf import talks

PEER = '198.51.100.7'


class GuestTestCase(testtools.TestCase):
    filters_bridges = False

    def setUp(self):
        super().setUp()
        self.host = self.useFixture(host.Host(self.filters_bridges))
        self.cloud = cloud_.Cloud()
        self.cloud.rules['web'] = [
            cloud_.rule(direction, protocol, (port, port), version)
            for direction, port in (('ingress', 80), ('egress', 443))
            for protocol in ('tcp', 'udp')
            for version in (4, 6)
        ]
        self.port_id = self.cloud.add_port('web')
        self.short_id = self.port_id[:11]
        self._numbers = itertools.count(10000)

    def talk(self, service, is_guests=False, port_id=None, peer=PEER):
        port_id = port_id or self.port_id
        other = frames.End(cloud_.OUTSIDE_MAC, peer)
        guest = self.cloud.ports[port_id].end(other.version)
        ports = (next(self._numbers), service)
        return talks.Talk(port_id, guest, other, is_guests, ports)

    def connect(self, *arguments, **options):
        talk = self.talk(*arguments, **options)
        self.assertEqual([True] * 3, self.host.passes(*talk.handshake()))
        return talk

    def connect_both_ways(self):
        return [
            self.connect(service, is_guests, peer=peer)
            for service, is_guests in ((80, False), (443, True))
            for peer in (PEER, '2001:db8:1::7')
        ]

    def goes_on(self, *connections):
        """The server speaks first, which no rule allows."""
        steps = (each.tcp(frames.ACK, back=True) for each in connections)
        return self.host.passes(*steps)

    def assertGoOn(self, *connections):
        self.assertEqual([True] * len(connections), self.goes_on(*connections))

    def probe(self, port_id=None):
        """Return what passes, of two allowed packets and two forbidden."""
        return self.host.passes(
            *(
                self.talk(service, is_guests, port_id).udp()
                for service, is_guests in (
                    *((80, False), (443, True)),
                    *((22, False), (22, True)),
                )
            )
        )

    def assertFiltered(self, port_id=None):
        self.assertEqual(FILTERED, self.probe(port_id))


FILTERED = [True, True, False, False]
CLOSED, OPEN = [False] * 4, [True] * 4
