# SPDX-License-Identifier: Apache-2.0
"""Bandwidth limits hold in the right direction where ``check`` says so."""

import json

import fixtures

from os_vif_internalport import conf
from os_vif_internalport.operate import agent_conf
from os_vif_internalport.operate import check
from tests.kernel.operate import neutron_qos
from tests.kernel.plugin import test_traffic

LIMIT_KBIT_S = 500
OFFERED_KBIT_S = 3 * LIMIT_KBIT_S


class LimitTest(test_traffic.TrafficTestCase):
    def setUp(self):
        super().setUp()
        vsctl = self.switch.vsctl
        self.target, self.guest = self.boot(test_traffic.SERVER)

        vsctl('set', 'Port', self.target.qvb, 'other_config:tag=1')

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
        self.qos = self.useFixture(neutron_qos.Qos(self.conf, self.switch))

    def limit(self, direction, *, meters):
        """Have Neutron set a limit. Return what ``check`` makes of it."""
        self.conf.config(group='OVS', qos_meter_bandwidth=meters)
        self.qos.limit(self.target.id, direction, LIMIT_KBIT_S)
        settings = conf.read()
        checks = check.Checks(
            settings.host(),
            settings,
            agent_conf.AgentConf('br-int', 'iptables_hybrid', True, meters),
        )
        return checks.bandwidth_limits()[0]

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

    def test_a_metered_egress_limit_holds_what_the_guest_sends(self):
        self.assertEqual('ok', self.limit('egress', meters=True))
        self.assertLimitsOnly(self.guest, self.peer)

    def test_a_metered_ingress_limit_holds_what_the_guest_receives(self):
        self.assertEqual('ok', self.limit('ingress', meters=True))
        self.assertLimitsOnly(self.peer, self.guest)

    def test_without_meters_check_fails_as_the_limit_is_backwards(self):
        self.assertEqual('failed', self.limit('egress', meters=False))
        self.assertLimitsOnly(self.peer, self.guest)
