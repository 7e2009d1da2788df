# SPDX-License-Identifier: Apache-2.0
"""A removed rule stops its connections, though the guest may send anything."""

from os_vif_internalport.bpf import table
from tests.bpf import cloud as cloud_
from tests.bpf import crowd
from tests.bpf import host
from tests.bpf.frames import ACK  # noqa: H301
from tests.bpf.frames import FIN  # noqa: H301


class RevokedTest(crowd.CrowdTestCase):
    def setUp(self):
        super().setUp()
        self.rules = self.cloud.rules['web']
        self.rules += [
            cloud_.rule('egress'),
            *(cloud_.rule('ingress', p, (22, 22)) for p in ('tcp', 'udp')),
        ]
        self.host.start_agent(
            host.BPF, self.cloud, bpf_connections_per_port=64
        )
        self.shell, self.stream = self.connect(22), self.talk(22)
        self.assertEqual([True] * 4, self.guest_speaks_first(opens=True))
        self.removed = [self.rules.pop(), self.rules.pop()]
        self.host.follow(self.cloud)

    def guest_speaks_first(self, opens=False):
        self.host.passes(*[self.stream.udp()] * opens)
        return self.host.passes(
            *(self.shell.tcp(ACK, back) for back in (True, False)),
            *(self.stream.udp(back) for back in (True, False)),
        )

    def test_neither_end_goes_on_even_after_a_restart(self):
        for _ in range(2):
            self.assertEqual([False] * 4, self.guest_speaks_first())
            self.host.start_agent(host.BPF, self.cloud)

    def test_nor_after_a_flood_or_its_own_close(self):
        self.assertEqual([False] * 4, self.guest_speaks_first())
        self.say(range(1000), crowd.HANDSHAKE[0])
        self.host.passes(self.shell.tcp(FIN | ACK, back=True))
        self.assertEqual([False] * 4, self.guest_speaks_first())

    def test_they_go_on_when_the_rule_comes_back(self):
        self.assertEqual([False] * 4, self.guest_speaks_first())
        self.rules += self.removed
        self.host.follow(self.cloud)
        self.rules[:] = self.removed
        self.host.follow(self.cloud)
        self.assertEqual([True] * 4, self.guest_speaks_first())

    def test_the_guest_may_open_a_new_one_with_the_same_ports(self):
        anew = self.talk(0, is_guests=True)
        anew.ports = self.shell.ports[::-1]
        self.assertEqual([True] * 3, self.host.passes(*anew.handshake()))

    def test_a_change_at_another_port_has_none_judged_again(self):
        def judged():
            self.guest_speaks_first()
            maps = self.host.maps()
            entries = table.entries(maps, maps.ports()[self.short_id])
            return sorted(each.judged for each in entries)

        before = judged()
        self.cloud.rules['other'] = [cloud_.rule('egress')]
        self.cloud.add_port('other')
        self.host.follow(self.cloud)
        self.cloud.rules['other'].clear()
        self.host.follow(self.cloud)
        self.assertEqual(before, judged())
