# SPDX-License-Identifier: Apache-2.0
"""Tagged frames at a mended veth, of which the agent hears nothing."""

from scapy.layers import l2

from os_vif_internalport.bench.lab.network import firewall
from tests import compute_host
from tests import wire as wire_
from tests.compute_host import ip
from tests.operate import commands
from tests.operate import guests

TAGGED = bytes(
    l2.Ether(src=guests.REMOTE_MAC, dst='02:00:00:00:00:03')
    / l2.Dot1Q(vlan=7)
    / bytes(50)
)


class MendedTest(commands.TestCase):
    firewall_driver = firewall.INDEXED

    def passes_once_mended(self, bridge):
        self.enterContext(compute_host.on_one_cpu())
        port = self.bound_port('veth', bridge=bridge)
        ip(f'link add {port.tap} type veth peer name guest')
        ip(f'link set {port.tap} master {port.qbr} up')
        ip('link set guest up')
        ip(f'link delete {port.qvb}')
        self.internalport('repair')
        self.assertWired(port, 'veth')
        for name in (port.tap, port.qvb):
            wire_.await_forwarding(name)
        wire = guests.Wire('guest', port.qvo)
        self.addCleanup(wire.close)
        # A packet socket is given a frame without its tag.
        untagged = TAGGED[:12] + TAGGED[16:]
        return [
            wire.passes(direction, TAGGED, untagged)
            for direction in (True, False)
        ]

    def test_a_trunks_subports_pass(self):
        self.assertEqual([True] * 2, self.passes_once_mended('tbr-1'))

    def test_any_other_port_still_sees_no_vlan(self):
        self.assertEqual([False] * 2, self.passes_once_mended('br-int'))
