# SPDX-License-Identifier: Apache-2.0
"""``advise``, before and after the firewall is switched."""

import json
import socket

from os_vif_internalport.bench.lab.network import firewall
from tests import compute_host
from tests.bpf import agent
from tests.operate import commands

RULES = [*firewall.ALLOW_EGRESS, firewall.Rule('ingress', protocol='icmp')]


class AdviseTest(commands.TestCase):
    def advise(self):
        return json.loads(self.internalport('advise -f json').stdout)

    def filter(self, ports, *addresses):
        self.firewall.apply(
            firewall.Port(port.id, 'net', port.mac, each, RULES)
            for port, each in zip(ports, addresses)
        )

    def test_what_it_foretells_on_a_stock_host_is_what_it_then_finds(self):
        ports = [self.bound_port('veth', filtered=False) for _ in range(30)]
        addresses = [[f'192.0.2.{n + 1}'] for n in range(30)]
        self.filter(ports, *addresses)
        limit = 'ingress_policing_rate=1000'
        self.switch.vsctl('set', 'Interface', ports[0].qvo, limit)
        rules = compute_host.run('nft', '--stateless', 'list', 'ruleset')

        before = self.advise()
        self.assertEqual(
            rules, compute_host.run('nft', '--stateless', 'list', 'ruleset')
        )
        self.assertEqual(socket.gethostname(), before['host'])
        self.assertEqual(
            ('stock', 30, 1),
            (before['firewall'], before['ports'], before['gain_so_far']),
        )
        self.assertGreater(before['gain_with_firewall'], 1.5)
        self.assertGreater(
            before['gain_with_both'], before['gain_with_firewall']
        )
        self.assertGreater(
            before['gain_with_bpf'], 1.5 * before['gain_with_firewall']
        )
        [kept] = before['keep_a_veth']
        self.assertIn(f'{ports[0].id}: it has a bandwidth limit', kept)
        self.assertIn('agent: nothing controls', before['in_the_way'][0])

        self.firewall = self.enterContext(firewall.Firewall(firewall.INDEXED))
        self.filter(ports, *addresses)
        after = self.advise()
        self.assertEqual([], after['miss_the_shortcut'])
        for foretold, found in (
            (before['rules_with_index'], after['rules_now']),
            (after['rules_with_stock'], before['rules_now']),
            (before['gain_with_firewall'], after['gain_so_far']),
        ):
            self.assertAlmostEqual(1, foretold / found, delta=0.15)

        running = agent.Agent(firewall.BPF)
        self.addCleanup(compute_host.run, 'nft', 'flush', 'ruleset')
        self.addCleanup(running.kill)
        running.wait()
        last = self.advise()
        self.assertEqual(('bpf', 0), (last['firewall'], last['rules_now']))
        self.assertEqual(1, last['gain_with_bpf'])
        self.assertAlmostEqual(
            1, before['gain_with_bpf'] / last['gain_so_far'], delta=0.15
        )

    def test_it_says_which_addresses_miss_the_shortcut(self):
        self.firewall = self.enterContext(firewall.Firewall(firewall.INDEXED))
        ports = [self.bound_port('veth', filtered=False) for _ in range(10)]
        many = [f'192.0.2.{n}' for n in range(10, 15)]
        self.filter(ports, many, *[['192.0.2.1']] * 9)
        misses = self.advise()['miss_the_shortcut']
        self.assertEqual(10, len(misses))
        self.assertIn(
            f'{ports[0].id}: 192.0.2.14/32, as the port has 5 addresses of '
            'that version',
            misses,
        )
        self.assertIn(
            f'{ports[1].id}: 192.0.2.1/32, as 9 ports share it', misses
        )

    def test_a_drained_host_has_no_figures(self):
        self.assertIsNone(self.advise()['gain_with_both'])

    def test_a_firewall_that_it_cannot_see_is_an_error(self):
        done = self.internalport('advise', 2, **self.without_iptables())
        self.assertIn('iptables is not installed', done.stderr)
