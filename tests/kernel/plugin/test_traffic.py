# SPDX-License-Identifier: Apache-2.0
"""Real packets, through real ports and Neutron's real rules."""

import contextlib
import socket

from pyroute2 import netns

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import guest as guest_
from tests import compute_host
from tests.compute_host import ip

CLIENT = ('192.0.2.1/24', '2001:db8::1/64')
SERVER = ('192.0.2.2/24', '2001:db8::2/64')
OPEN, CLOSED = 5000, 5001
FRAGMENTED = 4000

# A packet that should arrive gets long enough for a busy lab VM.
PATIENCE_S = {True: 30, False: 0.5}


def bound_socket(guest, kind, address, port=0):
    family = socket.AF_INET6 if ':' in address else socket.AF_INET
    netns.pushns(guest.namespace)
    try:
        sock = socket.socket(family, kind)
    finally:
        netns.popns()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind((address, port))
    return sock


def address_of(guest, version):
    return guest.addresses[version == 6].partition('/')[0]


class TrafficTestCase(compute_host.TestCase):
    def boot(self, addresses, *, vlan=1, kind='internal', mtu=1500, **kwargs):
        port = self.port(mtu=mtu, **kwargs)
        port.plug('internalport' if kind == 'internal' else 'ovs')
        name = port.qvb if kind == 'internal' else port.qvo
        self.switch.vsctl('set', 'Port', name, f'tag={vlan}')
        guest = guest_.Guest(port.id, port.qbr, port.mac, addresses, mtu)
        self.enterContext(guest)
        return port, guest

    def ping(self, guest, *arguments):
        done = guest.run(['ping', '-c1', '-w20', *arguments], 60)
        return done.status == 0


class LinkTest(TrafficTestCase):
    def test_packets_of_the_networks_mtu_pass_whole(self):
        for vlan, mtu in enumerate((1450, 1500, 9000), start=1):
            port, client = self.boot(CLIENT, vlan=vlan, mtu=mtu)
            _, server = self.boot(SERVER, vlan=vlan, mtu=mtu)
            # Each change of Open vSwitch is a chance for it to reset an MTU.
            self.port(mtu=1280).plug()
            self.assertWired(port)
            self.assertTrue(
                self.ping(client, '-Mdo', f'-s{mtu - 28}', server.address)
            )


class HostOnTheNetworkTestCase(TrafficTestCase):
    def setUp(self):
        super().setUp()
        self.target, _ = self.boot(SERVER)
        self.neighbour, self.tenant = self.boot(CLIENT)
        # The host's own addresses, as if on its management interface.
        ip('link add mgmt type bridge')
        ip('link set mgmt up')
        ip('address add 192.0.2.99/24 dev mgmt')
        ip('address add 2001:db8::99/64 dev mgmt nodad')

    def answers_arp(self, address):
        argv = ['arping', '-f', '-w3', '-I', 'eth0', address]
        return self.tenant.run(argv, 60).status == 0

    def answers_solicitation(self, address):
        # ndisc6 wants a link-local source that is ready for use.
        self.tenant.run(
            ['ip', 'address', 'add', 'fe80::1/64', 'dev', 'eth0', 'nodad'], 60
        )
        argv = ['ndisc6', '-1', '-n', '-r3', address, 'eth0']
        return self.tenant.run(argv, 60).status == 0

    def link_local(self, device):
        mac = bytearray.fromhex(
            compute_host.links()[device]['address'].replace(':', '')
        )
        mac[0] ^= 2
        return 'fe80::' + (mac[:3] + b'\xff\xfe' + mac[3:]).hex(':', 2)


class HostIsolationTest(HostOnTheNetworkTestCase):
    def test_the_host_has_no_address_and_answers_nothing(self):
        self.assertTrue(self.answers_arp('192.0.2.2'))
        self.assertTrue(self.answers_solicitation('2001:db8::2'))

        self.assertFalse(self.answers_arp('192.0.2.99'))
        self.assertFalse(self.answers_solicitation('2001:db8::99'))
        for device in (self.target.qvb, self.target.qbr):
            self.assertNotIn('inet', ip(f'address show dev {device}'))
            address = self.link_local(device)
            self.assertFalse(self.answers_solicitation(address))

    def test_without_our_sysctls_it_would_answer(self):
        qbr = self.target.qbr
        compute_host.run(
            'sysctl',
            f'net.ipv4.conf.{qbr}.arp_ignore=0',
            f'net.ipv6.conf.{qbr}.accept_dad=0',
            f'net.ipv6.conf.{qbr}.disable_ipv6=0',
        )
        self.assertTrue(self.answers_arp('192.0.2.99'))
        self.assertTrue(self.answers_solicitation(self.link_local(qbr)))


class SecurityGroupTest(TrafficTestCase):
    """Every pairing of links must give the same verdicts as two veths."""

    def test_over_two_veths(self):
        self.check_verdicts('veth', 'veth')

    def test_over_two_internal_ports(self):
        self.check_verdicts('internal', 'internal')

    def test_from_a_veth_to_an_internal_port(self):
        self.check_verdicts('veth', 'internal')

    def test_from_an_internal_port_to_a_veth(self):
        self.check_verdicts('internal', 'veth')

    def check_verdicts(self, *kinds):
        self.firewall = self.enterContext(firewall.Firewall())
        open_port = [
            firewall.Rule('ingress', ethertype, protocol, (OPEN, OPEN))
            for ethertype in ('IPv4', 'IPv6')
            for protocol in ('tcp', 'udp')
        ]
        client, server = self.tenant(1, kinds, open_port)
        # Another tenant has the same addresses, and no open port.
        other_client, other_server = self.tenant(2, kinds, [])

        for version in (4, 6):
            self.tcp(True, client, server, version, OPEN)
            self.tcp(False, client, server, version, CLOSED)
            self.tcp(False, server, client, version, OPEN)
            for size in (32, FRAGMENTED):
                self.udp(True, client, server, version, OPEN, size)
                self.udp(False, client, server, version, CLOSED, size)
                # That flow is now established, but in another zone.
                self.udp(False, other_client, other_server, version, OPEN)

        client.run(['ip', 'address', 'add', '192.0.2.3/24', 'dev', 'eth0'], 60)
        self.udp(False, client, server, 4, OPEN, source='192.0.2.3')

    def tenant(self, vlan, kinds, server_rules):
        guests = []
        for addresses, kind, rules in zip(
            (CLIENT, SERVER), kinds, ([], server_rules), strict=True
        ):
            port, guest = self.boot(addresses, vlan=vlan, kind=kind)
            icmp = [
                firewall.Rule('ingress', 'IPv4', 'icmp'),
                firewall.Rule('ingress', 'IPv6', 'ipv6-icmp'),
            ]
            rules = [*firewall.ALLOW_EGRESS, *icmp, *rules]
            self.firewall.apply(
                [firewall.Port(port.id, str(vlan), port.mac, addresses, rules)]
            )
            guests.append(guest)
        # So a packet that is lost later was dropped by a rule.
        for version in (4, 6):
            self.assertTrue(
                self.ping(guests[0], address_of(guests[1], version))
            )
        return guests

    @contextlib.contextmanager
    def expecting(self, passes, *probe):
        try:
            yield PATIENCE_S[passes]
        except TimeoutError:
            self.assertFalse(passes, f'Dropped: {probe}')
        else:
            self.assertTrue(passes, f'Let through: {probe}')

    def tcp(self, passes, client, server, version, port):
        kind, target = socket.SOCK_STREAM, (address_of(server, version), port)
        with (
            bound_socket(server, kind, *target) as listener,
            bound_socket(client, kind, address_of(client, version)) as sock,
            self.expecting(passes, 'tcp', target) as patience_s,
        ):
            listener.listen()
            sock.settimeout(patience_s)
            sock.connect(target)

    def udp(self, passes, client, server, version, port, size=32, source=None):
        kind, target = socket.SOCK_DGRAM, (address_of(server, version), port)
        source = source or address_of(client, version)
        with (
            bound_socket(server, kind, *target) as receiver,
            bound_socket(client, kind, source, 40000) as sender,
            self.expecting(passes, 'udp', source, target, size) as patience_s,
        ):
            receiver.settimeout(patience_s)
            sender.settimeout(patience_s)
            sender.sendto(bytes(size), target)
            data, origin = receiver.recvfrom(size)
            if passes:
                # No rule lets the answer in: only its connection's state.
                receiver.sendto(data, origin)
                self.assertEqual(bytes(size), sender.recv(size))
