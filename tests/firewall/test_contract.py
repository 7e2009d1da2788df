# SPDX-License-Identifier: Apache-2.0
"""What every firewall does to packets. They differ only in the driver."""

import copy
import functools

from os_vif_internalport.bench.lab.network import firewall
from tests import neutron_agent
from tests.bpf import case
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host
from tests.bpf import talks
from tests.bpf.frames import ACK  # noqa: H301
from tests.bpf.frames import SYN  # noqa: H301
from tests.firewall import test_verdicts

PEERS = (case.PEER, '2001:db8:1::7')


def tell(cloud, known, driver):
    neutron_agent.tell(driver, cloud, known)
    neutron_agent.await_conntrack(driver)


class StockTest(case.GuestTestCase):
    driver = host.STOCK
    filters_bridges = True

    def setUp(self):
        super().setUp()
        self.port = self.cloud.ports[self.port_id]
        self.start()
        self.known = copy.deepcopy(self.cloud)

    def start(self):
        # Up to Neutron 26, stock loses every connection when it restarts.
        is_mended = self.driver == host.STOCK and not test_verdicts.KEEPS_ZONES
        prepare = test_verdicts.keep_zones if is_mended else None
        self.host.start_agent(self.driver, self.cloud, prepare=prepare)

    def apply(self):
        self.host.call(functools.partial(tell, self.cloud, self.known))
        self.known = copy.deepcopy(self.cloud)

    def assertVerdicts(self, passing=(), dropped=()):
        self.assertEqual(
            [True] * len(passing) + [False] * len(dropped),
            self.host.passes(*passing, *dropped),
        )

    def sent_from(self, mac, address, ports=(30000, 443), to=None):
        other = frames.End(cloud_.OUTSIDE_MAC, to or PEERS[':' in address])
        guest = frames.End(mac, address)
        return talks.Talk(self.port_id, guest, other, True, ports)

    def test_rules_open_connections_and_only_those_are_answered(self):
        for peer in PEERS:
            for is_guests, service in ((False, 80), (True, 443)):
                known, unknown, forbidden = (
                    self.talk(number, is_guests, peer=peer)
                    for number in (service, service, service + 1)
                )
                self.assertVerdicts(
                    [*known.handshake(), known.udp(), known.udp(back=True)],
                    [
                        unknown.tcp(SYN | ACK, back=True),
                        unknown.tcp(ACK, back=True),
                        unknown.udp(back=True),
                        forbidden.tcp(SYN),
                        forbidden.udp(),
                    ],
                )

    def test_a_guest_sends_only_as_itself_and_serves_no_dhcp(self):
        self.cloud.rules['web'] += [
            cloud_.rule('egress', version=v) for v in (4, 6)
        ]
        self.apply()
        mac, own = self.port.mac, self.port.addresses
        paired = [
            self.sent_from(cloud_.PAIR_MAC, each).udp()
            for each in ('192.0.2.250', '2001:db8::fa')
        ]
        advertisement = frames.icmp(134, data=bytes(8))
        self.assertVerdicts(
            [
                *(self.sent_from(mac, each).udp() for each in own),
                self.sent_from(
                    mac, '0.0.0.0', (68, 67), '255.255.255.255'
                ).udp(),
            ],
            [
                *paired,
                *(self.sent_from(cloud_.PAIR_MAC, each).udp() for each in own),
                self.sent_from(mac, own[0], (67, 68)).udp(),
                self.sent_from(mac, own[1], (547, 546)).udp(),
                self.sent_from(mac, own[1]).say(frames.ICMPV6, advertisement),
            ],
        )
        self.port.has_pair = True
        self.apply()
        self.assertVerdicts(paired)

    def test_a_removed_rule_or_member_stops_its_connections(self):
        self.cloud.rules['web'] += [
            cloud_.rule('ingress', 'tcp', (22, 22), remote_group_id='admin')
        ]
        self.cloud.rules['admin'] = []
        admin = self.cloud.add_port('admin')
        self.host.plug(admin)
        member = self.cloud.ports[admin].addresses[0]
        self.apply()
        self.assertVerdicts(dropped=[self.talk(22).tcp(SYN)])
        shell, web = self.connect(22, peer=member), self.connect(80)
        outward = self.connect(443, is_guests=True)

        self.cloud.ports[admin].groups = []
        self.apply()
        self.assertVerdicts([web.tcp(ACK)], [shell.tcp(ACK)])
        del self.cloud.rules['web'][0]
        self.apply()
        self.assertVerdicts([outward.tcp(ACK, back=True)], [web.tcp(ACK)])

    def test_connections_outlast_the_agent_and_its_restart(self):
        connections = self.connect_both_ways()
        self.host.kill_agent()
        self.assertFiltered()
        self.assertGoOn(*connections)
        self.start()
        self.assertFiltered()
        self.assertGoOn(*connections)

    def test_a_port_may_be_stateless_or_open(self):
        self.cloud.rules[cloud_.STATELESS] = [
            rule | {'stateful': False} for rule in self.cloud.rules['web']
        ]
        self.port.groups = [cloud_.STATELESS]
        self.apply()
        talk = self.talk(80)
        self.assertVerdicts([talk.udp()], [talk.udp(back=True)])
        self.port.groups, self.port.is_secured = [], False
        self.apply()
        self.assertEqual(case.OPEN, self.probe())


class IndexTest(StockTest):
    driver = firewall.INDEXED


class BpfTest(StockTest):
    driver = host.BPF
    filters_bridges = False
