# SPDX-License-Identifier: Apache-2.0
"""It changes only speed, on each path."""

import itertools
import random
import struct

from tests.bpf import frames
from tests.bypass import case
from tests.bypass import cloud
from tests.bypass import traffic

UNCLONE = (
    'table inet unclone { chain out { type filter hook output priority 0; '
    'meta l4proto tcp @th,256,8 set @th,256,8; }; }'
)


class PathTest(case.Case):
    def test_a_guest_gets_the_same_bytes_either_way(self):
        chance = random.Random(1)
        for path, version, protocol in itertools.product(
            cloud.PATHS, (4, 6), (frames.UDP, frames.TCP)
        ):
            with self.subTest(path=path, version=version, protocol=protocol):
                flow = self.flow(path, version, protocol)
                for side in (0, 1):
                    data = chance.randbytes(chance.choice((1, 600, 1400)))
                    frame = flow.frame(data, side)
                    # A connection's first packets have no route.
                    [slow] = flow.send([frame], side, 1)
                    self.assertTrue(slow.endswith(data))
                    fast, _ = flow.warm(side, frame).burst(side, frame)
                    self.assertEqual([slow] * traffic.BURST, fast)
                flow.close()

    def test_real_tcp_is_neither_reordered_nor_sent_again(self):
        # Unlike a VM's, a namespace's segments are still cloned. The VXLAN
        # device reorders those itself. Writing to their data unclones them.
        for guest in cloud.PATHS['vxlan']:
            self.run_on(f"nft '{UNCLONE}'", guest.namespace)
            self.addCleanup(
                cloud.run, guest.namespace, 'nft delete table inet unclone'
            )
        every = [*itertools.product(cloud.PATHS, (4, 6))]
        for path, version in every if case.IS_FULL else every[3:6]:
            with self.subTest(path=path, version=version):
                self.assertStreams(path, version)

    def test_what_a_guest_forges_is_dropped_on_a_warm_route(self):
        for path in cloud.PATHS:
            flow = self.flow(path, protocol=frames.TCP).warm()
            good = flow.frame()
            for name, bad in {
                'MAC': good[:11] + b'\x77' + good[12:],
                'checksum': good[:24] + b'\1\2' + good[26:],
                'length': frames.checksummed(good[:16] + b'\1\0' + good[18:]),
            }.items():
                with self.subTest(path=path, forged=name):
                    self.assertEqual([], flow.warm().send([bad] * 5))
            flow.close()

    def test_a_router_keeps_its_mtu_and_its_hop_limit(self):
        cloud.set_mtu(cloud.ROUTER, 'qr-2', 1300)
        self.addCleanup(cloud.set_mtu, cloud.ROUTER, 'qr-2', 1500)
        flow = self.flow('routed', 6).warm()
        self.assertEqual([], flow.send([flow.frame(bytes(1400))] * 20))
        good = flow.frame()
        last_hop = good[:21] + b'\1' + good[22:]
        self.assertEqual([], flow.warm().send([last_hop] * 20))

    def test_a_router_still_cuts_padding_off(self):
        flow = self.flow('routed')
        [plain] = flow.warm(frame=flow.frame(bytes(99))).send([flow.frame()])
        self.assertEqual([plain], flow.send([flow.frame() + bytes(9)]))

    def test_a_marking_is_learned(self):
        self.addCleanup(self.restore_flows)
        marking = 'table=59,priority=9,{},actions=mod_nw_tos:40,goto_table:60'
        self.switch.replace_flows(
            'br-int', [*self.host.flows, *map(marking.format, ('ip', 'ipv6'))]
        )
        for path, version in (('routed', 4), ('vxlan', 4), ('vxlan', 6)):
            flow = self.flow(path, version).warm()
            [frame] = set(flow.burst()[0])
            [start] = struct.unpack_from('!H', frame, frames.ETHERNET)
            self.assertEqual(40, start >> (0 if version == 4 else 4) & 0xFF)
            self.assertEqual(frames.checksummed(frame), frame)

    def test_a_connections_end_goes_the_slow_way(self):
        flow = self.flow(protocol=frames.TCP).warm()
        before = flow.slow_counts()[0]
        flow.send([flow.frame(b'', flags=frames.FIN | frames.ACK)])
        self.assertEqual(before + 1, flow.slow_counts()[0])

    def test_short_connections_seldom_get_a_route(self):
        routes = self.host.maps().by_name['routes']
        before = {*routes}
        for _ in range(20):
            with traffic.Stream(cloud.PATHS['local']) as stream:
                self.assertTrue(stream.carries(1))
        self.assertLess(len({*routes} - before), 10)
