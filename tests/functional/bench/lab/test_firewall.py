# SPDX-License-Identifier: Apache-2.0

import testtools

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.sandbox import programs
from tests.functional.bench.lab import lab


class FirewallTest(testtools.TestCase):
    @lab.inside
    def test_only_what_a_rule_allows_passes_until_the_rules_are_gone(self):
        programs.ip('link add name br0 up type bridge')
        guests = [
            guest.Guest(
                f'port-{n}',
                'br0',
                f'fa:16:3e:00:00:0{n}',
                [f'192.0.2.{n}/24', f'2001:db8::{n}/64'],
            )
            for n in (1, 2)
        ]
        for vm in guests:
            vm.create()

        def answers():
            return [
                not guests[0].run(['ping', '-c1', '-w3', address], 60).status
                for address in ('192.0.2.2', '2001:db8::2')
            ]

        with firewall.Firewall() as groups:
            for ethertype, cidr, expected in (
                ('IPv4', '198.51.100.0/24', [False, False]),
                ('IPv4', '192.0.2.0/24', [True, False]),
                ('IPv6', '2001:db8::/64', [False, True]),
            ):
                rule = firewall.Rule('ingress', ethertype, remote_cidr=cidr)
                rules = [rule, *firewall.ALLOW_EGRESS]
                groups.apply(
                    firewall.Port(vm.port_id, 'n', vm.mac, vm.addresses, rules)
                    for vm in guests
                )
                self.assertEqual(expected, answers(), rule)
        self.assertEqual([True, True], answers())
