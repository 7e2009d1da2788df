# SPDX-License-Identifier: Apache-2.0
"""The host says nothing on an internal port that is up and loose."""

import ipaddress
import socket
import struct
import time

from pyroute2 import netns

from tests import compute_host
from tests.compute_host import ip
from tests.kernel.plugin import test_traffic

PREFIX = ipaddress.IPv6Address('2001:db8::')


class IsolationTest(test_traffic.HostOnTheNetworkTestCase):
    def loosen(self):
        """Leave the port as "ovs-ctl force-reload-kmod" does."""
        self.remove_datapath()
        self.switch.vswitchd.start()
        ip(f'link set {self.target.qvb} up')

    def answers(self, is_flushed=False):
        """Return all that the host answers or takes in from the tenant."""
        qvb = self.target.qvb
        # Only the target is to be loose.
        self.neighbour.plug()
        if is_flushed:
            compute_host.run('nft', 'flush', 'ruleset')
        link_local = self.link_local(qvb)
        self.advertise_a_router()
        advertised = link_local.replace('fe80::', '2001:db8::')
        found = {
            'ARP': self.answers_arp('192.0.2.99'),
            'ND': any(
                map(self.answers_solicitation, (link_local, advertised))
            ),
            'IP': self.takes_in(compute_host.links()[qvb]['address']),
        }
        return {kind for kind, has_answered in found.items() if has_answered}

    def advertise_a_router(self):
        """Invite the host to take an address in the tenant's prefix."""
        in_tenant = f'-netns {self.tenant.namespace}'
        ip(f'{in_tenant} address replace fe80::1/64 dev eth0 nodad')
        advertisement = struct.pack('!BBH4x8x', 134, 0, 0) + struct.pack(
            '!BBBBII4x16s', 3, 4, 64, 0x40, 600, 600, PREFIX.packed
        )
        netns.pushns(self.tenant.namespace)
        try:
            with socket.socket(
                socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6
            ) as router:
                router.setsockopt(
                    socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255
                )
                everyone = ('ff02::1', 0, 0, socket.if_nametoindex('eth0'))
                # Long enough for the host's detection of duplicates too.
                for _ in range(5):
                    router.sendto(advertisement, everyone)
                    time.sleep(1)
        finally:
            netns.popns()

    def takes_in(self, mac):
        # A tenant can learn or guess the MAC address without ARP.
        pin = ['ip', 'neigh', 'replace', '192.0.2.99', 'dev', 'eth0']
        self.tenant.run([*pin, 'lladdr', mac], 60)
        udp = socket.SOCK_DGRAM
        with (
            socket.socket(type=udp) as listener,
            test_traffic.bound_socket(self.tenant, udp, '192.0.2.1') as sender,
        ):
            listener.bind(('192.0.2.99', test_traffic.OPEN))
            listener.settimeout(3)
            for _ in range(3):
                sender.sendto(b'hello', listener.getsockname())
            try:
                return listener.recv(5) == b'hello'
            except TimeoutError:
                return False

    def test_the_host_answers_only_without_the_rules_that_a_plug_loads(self):
        self.loosen()
        self.assertEqual(set(), self.answers())

        self.target.plug()
        self.loosen()
        self.assertEqual({'ARP', 'ND', 'IP'}, self.answers(is_flushed=True))

        self.target.plug()
        self.assertTrue(self.answers_arp('192.0.2.2'))
        self.assertTrue(self.ping(self.tenant, '192.0.2.2'))
