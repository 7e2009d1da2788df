# SPDX-License-Identifier: Apache-2.0
"""Real packets get the verdicts that stock gives them."""

import collections
import os
import random
import re
import types

from neutron.agent.linux import ip_conntrack
from neutron.agent.linux import iptables_manager
import testtools

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs
from tests.firewall import cloud as cloud_
from tests.firewall import host as host_

FULL = bool(os.environ.get('INTERNALPORT_TEST_FULL'))
# Enough for trees of several levels, as ids start alike.
PORT_COUNT = 22
# Neutron 22's firewall leaves that table alone.
HAS_NAT = 'nat' in iptables_manager.IptablesManager(state_less=True).ipv4
ALL_INDEXED = ['indexed'] * (6 if HAS_NAT else 4)
# Neutron 22 to 26 look a port's zone up by the wrong part of its id, and so
# give out new zones at each start of the stock driver.
KEEPS_ZONES = ip_conntrack.IpConntrackManager._device_key(
    types.SimpleNamespace(zone_per_port=True), {'device': 'abcdef'}
).startswith('abc')


def with_nat(test):
    """Leave out a test of what this Neutron's firewall does not do."""
    return test if HAS_NAT else None


def keep_zones():
    """Have the stock driver keep zones in every release, as ours does."""
    manager = ip_conntrack.IpConntrackManager
    manager._device_key = lambda self, port: port['device'][:11]


def close_ports_without_rules():
    for program in ('iptables', 'ip6tables'):
        programs.run(program, *['-A', 'FORWARD', '-i', 'qbr+', '-j', 'DROP'])


class TwoHostsTestCase(testtools.TestCase):
    def start(self, seed, *host_options, port_count=PORT_COUNT):
        self.cloud = cloud_.Cloud(random.Random(seed), port_count)
        self.hosts = [host_.Remote(*host_options) for _ in range(2)]
        self.stock, self.ours = self.hosts
        for host in self.hosts:
            self.addCleanup(host.close)
        # The one way in which ours is meant to differ.
        self.stock.call(close_ports_without_rules)
        self.stock.start(firewall.STOCK, self.cloud)
        self.ours.start(firewall.INDEXED, self.cloud)
        self.assertEqual(ALL_INDEXED, self.ours.states())
        self.seen = collections.defaultdict(set)
        self.open = []

    def assertSameVerdicts(self, after, count=30):
        """Start some conversations, and go on with earlier ones."""
        new = [self.cloud.conversation() for _ in range(count)]
        self.open = self.open[-150:]
        talks = [(f'open {kind}', frames[-1:]) for kind, frames in self.open]
        self.open += new
        kinds = [kind for kind, frames in talks + new for _ in frames]
        frames = [frame for _, frames in talks + new for frame in frames]
        stocks, ours = (host.send(frames) for host in self.hosts)
        self.assertEqual(stocks, ours, f'after {after}')
        self.assertEqual(self.stock.connections(), self.ours.connections())
        for kind, arrived in zip(kinds, stocks):
            self.seen[kind].add(bool(arrived))
        return stocks


class VerdictTest(TwoHostsTestCase):
    def compare(self, first_seed, *host_options):
        for seed in range(first_seed, first_seed + (3 if FULL else 1)):
            self.start(seed, *host_options)
            self.assertSameVerdicts('the start', count=150)
            changes = self.cloud.changes() * (3 if FULL else 1)
            self.cloud.chance.shuffle(changes)
            for change in changes:
                change()
                for host in self.hosts:
                    host.follow(self.cloud)
                self.assertEqual(ALL_INDEXED, self.ours.states())
                self.assertSameVerdicts(f'{change.__name__}, seed {seed}')
            # Each kind of traffic was both passed and dropped.
            self.assertEqual(16, len(self.seen))
            for kind, verdicts in self.seen.items():
                self.assertEqual({True, False}, verdicts, kind)
            self.assertEqual([], self.ours.apply_again())

    def test_nft_with_ipset(self):
        self.compare(10, 'nft', True)

    def test_nft_without_ipset(self):
        self.compare(20, 'nft', False)

    def test_legacy_with_ipset(self):
        self.compare(30, 'legacy', True)

    def test_legacy_without_ipset(self):
        self.compare(40, 'legacy', False)


class HostTest(TwoHostsTestCase):
    def test_revoking_its_rule_ends_an_open_connection(self):
        self.start(1)
        before = self.assertSameVerdicts('the start', count=100)
        for rules in self.cloud.rules.values():
            del rules[1:]
        for host in self.hosts:
            host.follow(self.cloud)
        after = self.assertSameVerdicts('the revocation', count=0)
        last_of_each, at = [], 0
        for _, frames in self.open:
            at += len(frames)
            last_of_each.append(before[at - 1])
        ended = [a and not b for a, b in zip(last_of_each, after)]
        self.assertGreater(sum(map(bool, ended)), 5)

    def test_a_tap_in_another_ports_bridge_is_still_filtered(self):
        self.start(2)
        port_ids = list(self.cloud.ports)
        for host in self.hosts:
            for port_id, other in zip(port_ids[::2], port_ids[1::2]):
                host.move_tap(port_id, other)
        # Such a bridge floods to three ports, so each frame is sent once.
        self.assertSameVerdicts('the move', count=150)
        self.assertEqual({True, False}, self.seen['tcp'])

    def test_switching_keeps_connections_and_zones_and_leaves_no_chain(self):
        self.start(3)
        for host, name in zip(self.hosts, (firewall.STOCK, firewall.INDEXED)):
            host.call(keep_zones)
            host.start(name, self.cloud)
        self.ours.call(close_ports_without_rules)
        self.assertSameVerdicts('the start', count=100)
        # Zones are given out in order, so new ones would now be others.
        self.cloud.ports = dict(list(self.cloud.ports.items())[3:])
        for host in self.hosts:
            host.follow(self.cloud)
        for name in (firewall.STOCK, firewall.INDEXED, firewall.STOCK):
            self.stock.start(firewall.STOCK, self.cloud)
            self.ours.start(name, self.cloud)
            self.assertSameVerdicts(f'the switch to {name}')
            is_ours = name == firewall.INDEXED
            self.assertEqual(ALL_INDEXED * is_ours, self.ours.states())
        self.assertEqual(*(lines(host.rules()) for host in self.hosts))

    @with_nat
    def test_another_programs_dnat_does_not_catch_a_guests_traffic(self):
        self.start(4)
        dnat = '-t nat -A PREROUTING -p udp -j DNAT --to-destination :9'
        self.ours.call(programs.run, 'iptables', *dnat.split())
        self.ours.follow(self.cloud)
        frames = [
            frames[0]
            for kind, frames in (self.cloud.conversation() for _ in range(300))
            if kind == 'udp' and frames[0][2][12:14] == b'\x08\x00'
        ]
        arrived = zip(frames, self.ours.send(frames))
        intact = collections.defaultdict(set)
        for (_, is_egress, frame), copies in arrived:
            intact[is_egress].update(copy == frame for copy in copies)
        self.assertEqual({True}, intact[True])
        self.assertIn('DNAT', self.ours.rules())


def lines(saved):
    if not KEEPS_ZONES:
        saved = re.sub(r'zone \d+', '', saved)
    return sorted(
        line.partition(' [')[0]
        for line in saved.splitlines()
        if line.startswith((':', '-A'))
    )
