# SPDX-License-Identifier: Apache-2.0
"""What others send cannot end a guest's connections."""

import socket
import time

from os_vif_internalport.bpf import connections
from tests.bpf import case
from tests.bpf import host
from tests.bpf.frames import ACK  # noqa: H301
from tests.bpf.frames import FIN  # noqa: H301
from tests.bpf.frames import RST  # noqa: H301
from tests.bpf.frames import SYN  # noqa: H301

MOST = 256
DAY_S = 24 * 3600


class TenantTest(case.GuestTestCase):
    def setUp(self):
        super().setUp()
        self.neighbour = self.cloud.add_port('web')
        self.host.start_agent(
            host.BPF, self.cloud, bpf_connections_per_port=MOST
        )

    def left_s(self, talk):
        maps = self.host.maps()
        (found,) = (
            each.left_s
            for _, each in connections.listed(
                maps, maps.ports()[self.short_id]
            )
            if each.source_port == talk.ports[0]
        )
        return found

    def test_a_flood_of_forged_handshakes_ends_no_connection(self):
        idle = self.connect_both_ways()
        for talk in (self.talk(80) for _ in range(8 * MOST)):
            *opening, _ = talk.handshake()
            self.host.passes(*opening, talk.tcp(ACK, off_by=1 << 24))
        self.assertGoOn(*idle, *self.connect_both_ways())
        self.assertEqual({}, self.host.drops(self.port_id))

    def test_a_full_table_refuses_new_connections_of_its_own_port_only(self):
        idle = self.connect_both_ways()
        flood = [self.talk(80) for _ in range(2 * MOST)]
        opened = [t for t in flood if all(self.host.passes(*t.handshake()))]
        self.assertEqual(MOST, len(idle + opened))
        self.assertIn('TABLE_FULL', self.host.drops(self.port_id))
        self.assertGoOn(*idle, *opened)
        self.connect(80, port_id=self.neighbour)
        self.host.passes(*(talk.tcp(RST, back=True) for talk in opened))
        self.connect(80)

    def test_blind_resets_and_closes_leave_a_connection_as_it_was(self):
        for talk in self.connect_both_ways():
            self.host.passes(
                *(
                    talk.tcp(flags, talk.is_guests, off_by)
                    for off_by in (1 << 17, 1 << 30, -(1 << 17), 1 << 31)
                    for flags in (RST, FIN | ACK, ACK, RST | ACK)
                )
            )
            self.assertGreater(self.left_s(talk), 4 * DAY_S)
            self.host.passes(
                *(self.talk(80).tcp(SYN) for _ in range(4 * MOST))
            )
            self.assertGoOn(talk)

    def test_a_blind_reset_does_not_end_a_handshake(self):
        talk = self.talk(443, True)
        syn, *rest = talk.handshake()
        reset = talk.tcp(RST | ACK, back=True, off_by=5)
        self.assertEqual([True] * 2, self.host.passes(syn, reset, *rest)[2:])

    def test_a_true_reset_or_close_soon_frees_the_entry(self):
        reset, closed = self.connect(80), self.connect(443, True)
        self.host.passes(reset.tcp(RST), closed.tcp(FIN | ACK))
        self.assertLessEqual(self.left_s(closed), 120)
        if host.FULL:
            time.sleep(11)
            self.assertEqual([False], self.goes_on(reset))
        else:
            self.assertLessEqual(self.left_s(reset), 10)

    def test_one_that_is_picked_up_midway_keeps_working(self):
        """As after a live migration, when the windows' scale is unknown."""
        talk = self.talk(443, True)
        steps = [
            talk.tcp(ACK, back, off_by=sent << 22)
            for sent in range(4)
            for back in (False, True)
        ]
        self.assertEqual([True] * len(steps), self.host.passes(*steps))

    def test_so_does_one_that_went_on_without_port_security(self):
        talk = self.connect(443, True)
        for is_secured in (False, True):
            self.cloud.ports[self.port_id].is_secured = is_secured
            self.host.follow(self.cloud)
        steps = (talk.tcp(ACK, back, off_by=1 << 24) for back in (False, True))
        self.assertEqual([True] * 2, self.host.passes(*steps))

    def test_what_the_host_sends_out_of_qvb_is_not_the_guests_fault(self):
        forged = self.talk(443, True)
        guest, peer = forged.ends
        forged.ends = (guest._replace(address=case.PEER), peer)
        self.assertEqual([False], self.host.passes(forged.udp()))
        with self.host.inside():
            own = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        with own:
            own.bind((f'qvb{self.short_id}', 0))
            self.assertRaises(OSError, own.send, *forged.udp().frames)
        self.assertEqual(
            {'SPOOFED': 1, 'HOST': 1}, self.host.drops(self.port_id)
        )
