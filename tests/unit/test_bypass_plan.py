# SPDX-License-Identifier: Apache-2.0
"""What may be skipped, where two hosts in the lab have no such layout."""

import testtools

from os_vif_internalport.bpf.bypass import layout
from os_vif_internalport.bpf.bypass import plan
from os_vif_internalport.bpf.bypass import routers
from os_vif_internalport.bpf.bypass import switch

MAC, OTHER_MAC = '02:00:00:00:00:00', '04:00:00:00:00:00'
GUEST = plan.Guest('guest', 0, is_stateful=True, is_limited=False)
WAYS_OUT = {'vxlan': None}


def row(name, mac, port_id=None, network_type='vxlan', segment=7):
    ids = (port_id or name, mac)
    return switch.Interface(
        name, '', 'br-int', '1', *ids, 1, network_type, segment, {}
    )


def make(*rows, guests=(GUEST,), metered=(), **found):
    facts = switch.Facts(None, rows, frozenset(metered))
    findings = {
        name: routers.Finding(obstacle, frozenset(devices))
        for name, (obstacle, *devices) in found.items()
    }
    return plan.make(guests, facts, findings, WAYS_OUT)


class PlanTest(testtools.TestCase):
    def test_a_gateway_is_never_skipped(self):
        ports = [('qr-1', MAC), ('qg-1', OTHER_MAC)]
        made = make(*(row(*each) for each in ports), clean=(None, *ports))
        self.assertEqual({2: 1, 4: 0}, made.neighbours)

    def test_a_clean_router_does_not_clear_another_with_its_address(self):
        ports = [('qr-1', MAC), ('qr-2', MAC)]
        for order in (ports, ports[::-1]):
            made = make(
                *(row(*each) for each in order),
                clean=(None, ports[0]),
                limited=('has a bandwidth limit', ports[1]),
            )
            self.assertEqual({2: 0}, made.neighbours)

    def test_a_trunks_parent_has_the_meter_and_network_of_its_patch(self):
        rows = row('qvo', MAC, 'guest', '', 0), row('tpi', MAC, 'guest')
        self.assertEqual({7 << 48 | 2: 0}, make(*rows).stations)
        made = make(*rows, metered=['guest'])
        self.assertEqual({}, made.guests)
        self.assertIn('no: it has a limit', made.standings[0])

    def test_guests_of_two_networks_may_have_one_address(self):
        twin = GUEST._replace(short_id='twin', slot=1)
        rows = row('guest', MAC), row('twin', MAC, segment=8)
        made = make(*rows, guests=[GUEST, twin])
        self.assertEqual([0, 1], sorted(made.stations.values()))

    def test_each_that_is_left_out_is_told_why(self):
        for guest, network_type, said in (
            (GUEST._replace(is_subport=True), 'vxlan', 'subport'),
            (GUEST._replace(slot=layout.BYPASS_PORTS), 'vxlan', 'first 1024'),
            (GUEST._replace(short_id='other'), 'vxlan', 'no row in OVSDB'),
            (GUEST, 'gre', "its network's type is gre"),
        ):
            its = row('guest', MAC, network_type=network_type)
            self.assertIn(
                said, make(its, guests=[guest]).standings[guest.slot]
            )
