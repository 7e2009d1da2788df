# SPDX-License-Identifier: Apache-2.0
"""Frames skip the bridge, but nothing that an operator has on the tap."""

import socket
import subprocess

from os_vif_internalport.bpf import attachment
from tests.bpf import case
from tests.bpf import frames
from tests.bpf import host


class ShortcutTest(case.GuestTestCase):
    def setUp(self):
        super().setUp()
        self.host.start_agent(host.BPF, self.cloud)
        self.tap = f'tap{self.short_id}'

    def tc(self, *arguments):
        with self.host.inside():
            subprocess.run(['tc', *arguments], check=True)

    def test_only_the_heartbeat_lets_frames_skip_the_bridge(self):
        self.host.run(
            'nft add table bridge t { chain c { type filter hook forward '
            'priority 0 ; ether type ip drop ; } ; }'
        )
        self.assertFiltered()
        self.host.kill_agent()
        self.host.maps().beat(-1)
        self.assertEqual(case.CLOSED, self.probe())

    def test_a_frame_that_is_too_long_for_the_bridge_is_dropped(self):
        talk = self.talk(443, True)
        long = talk.say(frames.UDP, frames.udp(talk.ports, bytes(1400)))
        self.assertEqual([True], self.host.passes(long))
        self.host.run(f'ip link set qvb{self.short_id} mtu 1300')
        host.wait_for(lambda: self.host.passes(long) == [False])

    def test_a_capture_on_the_tap_sees_both_ways(self):
        with self.host.inside():
            capture = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            capture.bind((self.tap, 3))
        with capture:
            capture.settimeout(host.PATIENCE_S)
            sent = [step.frames[0] for step in self.connect(80).handshake()]
            while sent:
                if (frame := capture.recv(2048))[12:14] == b'\x08\x00':
                    self.assertEqual(sent.pop(0), frame)

    def test_libvirt_can_set_its_filter_and_that_comes_first(self):
        def settle_slowly():
            attachment.TAP_SETTLES_S = 3

        self.host.start_agent(host.BPF, self.cloud, prepare=settle_slowly)
        self.tc('qdisc', 'del', 'dev', self.tap, 'ingress')
        self.tc('qdisc', 'add', 'dev', self.tap, 'ingress')
        self.host.await_shortcuts([self.port_id])
        # Not every kernel can police. Policing drops a frame, or takes it.
        for action, expected in ((2, False), (0, True)):
            self.tc(
                *f'filter add dev {self.tap} parent ffff: protocol ip'.split(),
                *('bpf', 'bytecode', f'1,6 0 0 {action}', 'direct-action'),
            )
            self.assertEqual([True, expected, False, False], self.probe())

    def test_a_queue_on_the_tap_limits_what_the_guest_gets(self):
        self.host.run(
            f'tc qdisc add dev {self.tap} root tbf rate 1mbit burst 500 '
            'limit 5000'
        )
        talk = self.talk(80)
        long = talk.say(frames.UDP, frames.udp(talk.ports, bytes(1000)))
        self.assertEqual([True, False], self.host.passes(talk.udp(), long))
