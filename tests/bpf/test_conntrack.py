# SPDX-License-Identifier: Apache-2.0
"""Our requests to conntrack, judged by conntrack's own command."""

import ipaddress
import re

import testtools

from os_vif_internalport.kernel import conntrack
from tests.bpf import host

# More than go in one message, even if each is refused.
MANY = 1234


def connections(count, network='198.18.0.0/15'):
    addresses = ipaddress.ip_network(network)
    state = conntrack.TcpState.ESTABLISHED
    return [
        conntrack.Connection(
            6, addresses[1], addresses[2], 1024 + n, 80, True, 600, state
        )
        for n in range(count)
    ]


class ConntrackTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.host = self.useFixture(host.Host())

    def listed(self, zone):
        shown = self.host.run(f'conntrack -L -w {zone}')
        return len(re.findall(r'ESTABLISHED .*\[ASSURED\]', shown))

    def test_a_dump_has_what_was_added_to_its_zones_and_no_more(self):
        given = {
            0: connections(1),
            1: connections(MANY),
            2: connections(2, '2001:db8::/64'),
            3: connections(3),
        }
        with self.host.inside():
            for zone, some in given.items():
                self.assertEqual(len(some), conntrack.add(zone, some))
            for zones in ([], [0], [1], [2], [0, 2, 3]):
                self.assertEqual(
                    {(z, c) for z in zones if z for c in given[z]},
                    {
                        (zone, each._replace(left_s=600))
                        for zone, _, each in conntrack.dump(zones)
                    },
                )
        self.assertEqual(MANY, self.listed(1))

    def test_only_what_takes_effect_is_counted(self):
        with self.host.inside():
            conntrack.add(1, connections(MANY))
            conntrack.add(2, connections(3))
            self.assertEqual(5, conntrack.add(1, connections(MANY + 5)))
            names = [each.name for each in conntrack.dump([1])]
            self.assertEqual(7, conntrack.delete(names[:7]))
            during = (each.name for each in conntrack.dump([1]))
            self.assertEqual(MANY - 2, conntrack.delete(during))
            self.assertEqual(0, conntrack.delete(names))
        self.assertEqual((0, 3), (self.listed(1), self.listed(2)))
