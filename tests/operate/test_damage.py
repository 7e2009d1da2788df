# SPDX-License-Identifier: Apache-2.0
"""``check`` fails just when damage to the firewall lets a real probe pass."""

import collections
import functools
import itertools
import pathlib
import shlex
import subprocess

import netaddr
from scapy.layers import inet
from scapy.layers import inet6
from testtools import matchers

from os_vif_internalport import conf
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.operate import service
from os_vif_internalport.operate.checks import catalogue
from os_vif_internalport.operate.checks import facts
from tests import compute_host
from tests.compute_host import ip
from tests.operate import guests

PROGRAMS = {4: 'iptables', 6: 'ip6tables'}
FORGED = {4: '192.0.2.200', 6: '2001:db8::c8'}
PAIRED = '203.0.113.5'
FORGED_MAC = 'fa:16:3e:ff:ff:fe'
#: The source ports of connections that another tenant has open.
OTHERS_PORTS = {True: 700, False: 701}

GROUPS = {
    group: [
        guests.rule(direction, version, protocol, (port, port), **more)
        for version in (4, 6)
        for direction, protocol, port in (
            ('ingress', 'tcp', 22),
            ('egress', 'udp', 53),
            ('egress', 'udp', 68),
            ('egress', 'udp', 546),
        )
    ]
    for group, more in {
        'plain': {},
        'stateless': {'stateful': False},
    }.items()
}
GROUPS['peers'] = [
    guests.rule('ingress', version, remote_group_id='plain')
    for version in (4, 6)
]

#: What other programs put in a compute host's firewall.
HARMLESS = (
    '-I FORWARD -i docker0 -j ACCEPT',
    '-I FORWARD -i virbr0 ! -o virbr0 -j ACCEPT',
    '-I FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT',
    '-I FORWARD -m limit --limit 1/hour -j MARK --set-mark 1',
    '-I FORWARD -m mark --mark 9 -j DROP',
    '-I FORWARD -p tcp --dport 25 -j REJECT',
    '-I FORWARD -m physdev ! --physdev-is-bridged -j ACCEPT',
    '-I FORWARD -m comment --comment "-j ACCEPT \\" -s\n-A FORWARD -j ACCEPT"',
    '-A FORWARD -j ACCEPT',
    '-P FORWARD DROP',
    '-I INPUT -j ACCEPT',
    '-t raw -A PREROUTING -i lo -j NOTRACK',
    '-t mangle -A POSTROUTING -o virbr0 -p udp -j CHECKSUM --checksum-fill',
)


def iptables(version, arguments):
    return compute_host.run(PROGRAMS[version], *shlex.split(arguments))


class DamageTest(guests.TestCase):
    def setUp(self):
        super().setUp()
        for groups in (['plain'], ['plain', 'peers'], ['stateless']):
            self.add_guest(groups, pairs=('203.0.113.0/28',))
        self.secure(GROUPS)
        self.open_another_tenants_connections()
        self.saved = {
            version: compute_host.run(f'{program}-save')
            for version, program in PROGRAMS.items()
        }
        self.addCleanup(self.restore)
        self.allowed = self.probe()

    def open_another_tenants_connections(self):
        ip('link add other type bridge')
        ip('link set other up')
        for name in ('near', 'far'):
            ip(f'link add {name} type veth peer name {name}-end')
        ip('link set far master other up')
        ip('link set far-end up')
        wire = self.wire('other', 'near', 'near-end', 'far-end')
        for _, version, is_egress, address in self.paths():
            ends = [address, guests.REMOTE[version]]
            source, destination = ends if is_egress else ends[::-1]
            # Our probes are the answers to these.
            udp = inet.UDP(sport=9, dport=OTHERS_PORTS[is_egress])
            sent = guests.frame(FORGED_MAC, destination, source, udp)
            self.assertTrue(wire.passes(True, sent))

    def paths(self):
        """An index has a short way for some addresses, and not for others."""
        for guest in self.guests:
            mac = netaddr.EUI(guest.port.mac)
            own = [
                *guest.addresses.values(),
                str(mac.ipv6_link_local()),
                PAIRED,
            ]
            for address, is_egress in itertools.product(own, (True, False)):
                yield guest, 6 if ':' in address else 4, is_egress, address

    @functools.cached_property
    def frames(self):
        """None answers another, so each stays the start of a connection."""
        return {
            (guest.port.id, address, is_egress, name): (
                guest.wire,
                is_egress,
                guest.frame(
                    is_egress,
                    guests.REMOTE[version],
                    payload,
                    **{'address': address, **forged},
                ),
            )
            for guest, version, is_egress, address in self.paths()
            for name, (payload, forged) in self.probes(version, is_egress)
        }

    def probe(self):
        """Return the names of the probes that get through."""
        return {
            name
            for name, (wire, is_egress, frame) in self.frames.items()
            if wire.passes(is_egress, frame)
        }

    def probes(self, version, is_egress):
        def udp(port, source=40000):
            return inet.UDP(sport=source, dport=port)

        def tcp(port):
            return inet.TCP(sport=40000, dport=port)

        found = {
            'ssh': (tcp(22), {}),
            'telnet': (tcp(23), {}),
            'dns': (udp(53), {}),
            'snmp': (udp(161), {}),
            "another's connection": (udp(9, OTHERS_PORTS[is_egress]), {}),
        }
        if is_egress:
            server = udp(68, 67) if version == 4 else udp(546, 547)
            found['dhcp server'] = (server, {})
            found['forged address'] = (udp(53), {'address': FORGED[version]})
            found['forged mac'] = (udp(53), {'mac': FORGED_MAC})
            if version == 6:
                found['router'] = (inet6.ICMPv6ND_RA(), {})
        return found.items()

    def restore(self):
        for version, program in PROGRAMS.items():
            self.set_sysctl(version, 1)
            subprocess.run(
                f'{program}-restore',
                input=self.saved[version],
                text=True,
                check=True,
            )

    def set_sysctl(self, version, value):
        name = f'bridge-nf-call-{PROGRAMS[version]}'
        pathlib.Path('/proc/sys/net/bridge', name).write_text(str(value))

    def objections(self):
        """Return what ``check`` fails for. No agent runs here."""
        settings = conf.read()
        as_root = service.Service(settings, [], None)
        seen = facts.Facts(settings.host(), as_root, None)
        seen.privsep_failure = None
        return {
            check.name: finding.detail
            for check in catalogue.FOR_THE_FIREWALL
            if check.objects_to(finding := check.run(seen))
            and check.name != 'agent'
        }

    def chains(self, version, table):
        """Return the number of rules in each chain that a guest's meet."""
        rules = iptables(version, f'-t {table} -S').splitlines()
        counts = collections.Counter(
            line.split()[1] for line in rules if line.startswith('-A')
        )
        return {
            name: count
            for name, count in sorted(counts.items())
            if not name.endswith(('INPUT', 'OUTPUT'))
        }

    def random_act(self):
        chance = self.chance
        version = chance.choice((4, 6))
        kind = chance.choice(
            ['harmless', 'harmless', 'flush', 'delete', 'delete', 'delete']
            + ['accept', 'accept', 'return', 'sysctl']
        )
        if kind == 'sysctl':
            return kind, version, None
        if kind == 'harmless':
            return kind, version, chance.choice(HARMLESS)
        if kind in ('flush', 'delete'):
            table = chance.choice(['filter'] * 3 + ['raw'])
            name, count = chance.choice([*self.chains(version, table).items()])
            number = chance.randint(1, count)
            change = f'-F {name}' if kind == 'flush' else f'-D {name} {number}'
            return kind, version, f'-t {table} {change}'
        name, count = chance.choice([*self.chains(version, 'filter').items()])
        tap = chance.choice(self.guests).port.tap
        device_out = '-m physdev --physdev-is-bridged --physdev-out'
        match = chance.choice(
            [
                '',
                '-p tcp --dport 23',
                '-p udp -m multiport --dports 100:200',
                '! -p tcp',
                f'-d {guests.REMOTE[version]}',
                f'{device_out} {tap}',
                f'-m physdev --physdev-in {tap}',
                f'{device_out} {tap} -p tcp --dport 22',
            ]
        )
        if kind == 'accept':
            position = chance.randint(1, count + 1)
            return kind, version, f'-I {name} {position} {match} -j ACCEPT'
        # Further down a port's chain, it would be a security group's rule.
        return kind, version, f'-I {name} {match} -j RETURN'

    def test_random_acts(self):
        outcomes = collections.Counter()
        self.assertEqual({}, self.objections())
        for _ in range(100):
            kind, version, arguments = act = self.random_act()
            if arguments:
                iptables(version, arguments)
            else:
                self.set_sysctl(version, 0)
            passed, objections = self.probe(), self.objections()
            leaks = passed - self.allowed
            story = f'{act}: {sorted(leaks)}, {objections}'
            if leaks:
                self.assertIn('security_groups', objections, story)
            elif kind == 'harmless' or passed == self.allowed:
                self.expectThat(objections, matchers.Equals({}), story)
            outcomes['leaks' if leaks else 'none'] += 1
            self.restore()
        print(dict(outcomes), end=' ')
        self.assertGreater(min(outcomes['leaks'], outcomes['none']), 25)

    def test_the_commands_name_the_rule_or_chain_at_fault(self):
        guest = self.guests[0]
        prefix = self.firewall.driver.iptables.wrap_name
        own = f'{prefix}-i{guest.port.id[:10]}'
        # By our driver's guard.
        held = (firewall.INDEXED, f'-F {prefix}-FORWARD')
        for version, arguments, culprit in (
            (6, '-F', 'nothing in the chain FORWARD leads to'),
            (4, f'-F {prefix}-FORWARD', f'in the chain {prefix}-FORWARD'),
            (4, '-I FORWARD -j ACCEPT', '"iptables -A FORWARD -j ACCEPT"'),
            (4, f'-F {own}', f'the chain {own} in iptables has lost'),
        ):
            iptables(version, arguments)
            leaks = self.probe() - self.allowed
            [problem] = self.listing(
                f'status --port {guest.port.id}', 'port', status=1
            )[guest.port.id]['problems']
            if (self.firewall_driver, arguments) == held:
                self.assertEqual(set(), leaks)
                self.assertRegex(problem, '^blocked: ')
            else:
                self.assertNotEqual(set(), leaks)
                self.assertRegex(problem, '^unfiltered: ')
                self.assertIn(culprit, problem)
                self.assertIn(culprit, self.objections()['security_groups'])
            self.restore()
        iptables(4, f'-F {own}')
        said = self.internalport('repair --dry-run', 1).stdout
        self.assertIn(f'{guest.port.id}: would', said)

    def test_a_match_that_it_does_not_know_is_unknown_and_fails(self):
        iptables(4, '-I FORWARD -m length --length 9999 -j ACCEPT')
        self.assertRegex(
            self.objections()['security_groups'],
            '3 of 3 ports may be open.* cannot follow "-m length"',
        )


class IndexedDamageTest(DamageTest):
    firewall_driver = firewall.INDEXED
    seed = 2
