# SPDX-License-Identifier: Apache-2.0
"""Open vSwitch takes up a trunk's parent again once it has a new veth."""

from tests import compute_host
from tests.compute_host import ip
from tests.kernel.plugin import test_traffic

TRUNK = 'tbr-0a1b2c3d-4'


class MendedTest(test_traffic.TrafficTestCase):
    def test_it_keeps_its_row_and_passes_packets_both_ways(self):
        # Beside an earlier test's chains, a port without rules is kept closed.
        compute_host.run('nft', 'flush', 'ruleset')
        (port, guest), (_, peer) = (
            self.boot(addresses, kind='veth', bridge=TRUNK)
            for addresses in (test_traffic.SERVER, test_traffic.CLIENT)
        )
        # The agent takes the trunk apart if it sees the row go.
        row = self.row('Interface', port.qvo)['_uuid']
        ip(f'link delete {port.qvb}')
        port.plug()
        self.assertEqual(row, self.row('Interface', port.qvo)['_uuid'])
        self.assertTrue(self.ping(peer, guest.address))
