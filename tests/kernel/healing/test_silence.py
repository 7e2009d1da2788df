# SPDX-License-Identifier: Apache-2.0
"""A prepared host says nothing on an internal port that is up and loose."""

import socket

from tests import compute_host
from tests.compute_host import ip
from tests.kernel.plugin import test_traffic


class SilenceTest(test_traffic.HostOnTheNetworkTestCase):
    def loosen(self):
        """Leave the port as "ovs-ctl force-reload-kmod" does."""
        self.remove_datapath()
        self.switch.vswitchd.start()
        ip(f'link set {self.target.qvb} up')

    def answers(self):
        """Return all that the host answers or takes in from the tenant."""
        qvb = self.target.qvb
        # Only the target is to be loose.
        self.neighbour.plug()
        self.eventually(
            lambda: self.assertRegex(ip(f'address show {qvb}'), 'link *\n')
        )
        found = {
            'ARP': self.answers_arp('192.0.2.99'),
            'ND': self.answers_solicitation(self.link_local(qvb)),
            'IP': self.takes_in(compute_host.links()[qvb]['address']),
        }
        return {kind for kind, has_answered in found.items() if has_answered}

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

    def test_only_an_unprepared_host_answers(self):
        self.loosen()
        self.assertEqual({'ARP', 'ND', 'IP'}, self.answers())

        self.prepare_host()
        self.target.plug()
        self.loosen()
        self.assertEqual(set(), self.answers())

        self.target.plug()
        self.assertTrue(self.answers_arp('192.0.2.2'))
        self.assertTrue(self.ping(self.tenant, '192.0.2.2'))
