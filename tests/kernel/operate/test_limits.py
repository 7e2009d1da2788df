# SPDX-License-Identifier: Apache-2.0
"""Bandwidth limits act the right way round just where ``status`` says so."""

import json

import fixtures

from os_vif_internalport import conf
from os_vif_internalport.operate import status
from tests.kernel.operate import neutron_qos
from tests.kernel.plugin import test_traffic

LIMIT_KBIT_S = 500
OFFERED_KBIT_S = 3 * LIMIT_KBIT_S


class LimitTest(test_traffic.TrafficTestCase):
    def limit(self, kind, direction):
        """Have Neutron set a limit. Return if ``status`` objects to it."""
        vsctl = self.switch.vsctl
        target, self.guest = self.boot(test_traffic.SERVER, kind=kind)

        # The peer is on another host's bridge, as it were: its packets reach
        # br-int tagged, through a patch port.
        _, self.peer = self.boot(test_traffic.CLIENT, bridge='br-far')
        for bridge, peer in (('br-int', 'br-far'), ('br-far', 'br-int')):
            vsctl(
                *f'--no-wait add-port {bridge} to-{peer} -- set Interface '
                f'to-{peer} type=patch options:peer=to-{bridge}'.split()
            )

        self.useFixture(
            fixtures.EnvironmentVariable(
                'OVS_RUNDIR', str(self.switch.directory)
            )
        )
        qos = self.useFixture(neutron_qos.Qos(self.conf, self.switch))
        qos.limit(target.id, direction, LIMIT_KBIT_S)
        [port] = status.read(conf.read().host(), [target.id]).ports
        return port.has(status.Fault.WRONG_DIRECTION)

    def received_kbit_s(self, sender, receiver):
        self.assertTrue(self.ping(sender, receiver.address))
        with receiver.start(['iperf3', '-s', '-1', '--forceflush']) as server:
            server.wait_for('listening', 60)
            done = sender.run(
                f'iperf3 -c {receiver.address} --json --udp --time 4 '
                f'--length 1400 --bitrate {OFFERED_KBIT_S}K'.split(),
                120,
            )
        received = json.loads(done.output)['end']['sum_received']
        return received['bits_per_second'] / 1000

    def assertLimitsOnly(self, sender, receiver):
        limited = self.received_kbit_s(sender, receiver)
        free = self.received_kbit_s(receiver, sender)
        print(f'[{limited:.0f} and {free:.0f} kbit/s]', end=' ', flush=True)
        self.assertAlmostEqual(1, limited / LIMIT_KBIT_S, delta=0.15)
        self.assertGreater(free, 2 * LIMIT_KBIT_S)

    def test_on_a_veth_an_egress_limit_holds_what_the_guest_sends(self):
        self.assertFalse(self.limit('veth', 'egress'))
        self.assertLimitsOnly(self.guest, self.peer)

    def test_on_an_internal_port_it_is_backwards(self):
        self.assertTrue(self.limit('internal', 'egress'))
        self.assertLimitsOnly(self.peer, self.guest)
