# SPDX-License-Identifier: Apache-2.0
"""A conversion's outage as another host sees it, under l2pop."""

import statistics

from tests.cloud import cloud
from tests.cloud import outage

HOST = cloud.COMPUTE2
MAX_MS = 150


@cloud.full_only
class OutageTest(cloud.TestCase):
    def median_ms(self, port):
        found = []
        for kind in ('veth', 'internal') * 5:
            with outage.Outage(port, HOST) as measured:
                HOST.run(
                    'internalport', 'convert', '--to', kind, '--port', port.id
                )
            found.append(measured.ms)
        print([round(ms) for ms in found], end=' ', flush=True)
        self.assertGreater(min(found), 0, 'the measure saw no outage')
        return statistics.median(found)

    def test_a_port_beside_another_of_its_network(self):
        guest = self.useFixture(cloud.Guest(HOST, ports=2))
        self.assertLess(self.median_ms(guest.port), MAX_MS)

    def test_a_hosts_only_port(self):
        guest = self.useFixture(cloud.Guest(HOST))
        self.assertLess(self.median_ms(guest.port), MAX_MS)
