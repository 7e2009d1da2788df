# SPDX-License-Identifier: Apache-2.0
"""It steps aside within a period for all that has to see every packet."""

import contextlib
import platform
import socket
import time
from typing import NamedTuple

from os_vif_internalport.bench.lab.network import floor
from os_vif_internalport.bpf import libbpf
from tests.bypass import case
from tests.bypass import cloud
from tests.bypass import traffic

A, B, ROUTER = cloud.A, cloud.B, cloud.ROUTER
OFCTL = 'ovs-ofctl -OOpenFlow13'
METER = f'{OFCTL} add-meter br-int meter=1,pktps,band=type=drop,rate={{}}'
NO_METER = f'{OFCTL} del-meters br-int'
NO_FLOW = f'{OFCTL} del-flows br-int cookie=7/-1'
SHAPER = 'tc qdisc add dev {} root tbf rate 1gbit burst 1mb limit 1mb'


def with_flow(match, actions):
    return (
        f'{OFCTL} add-flow br-int "cookie=7,table=59,priority=9,{match},'
        f'actions={actions},goto_table:60"'
    )


def metered(match, rate=1_000_000):
    return f'{METER.format(rate)}; {with_flow(match, "meter:1")}'


def observed(column, table, settings):
    return Obstacle(
        f'ovs-vsctl -- --id=@it create {table} {settings} '
        f'-- set Bridge br-int {column}=@it',
        f'ovs-vsctl clear Bridge br-int {column}',
        f'no: br-int has {table.replace("Mirror", "a mirror")}',
    )


def in_router(do, undo, said):
    return Obstacle(do, undo, f'{ROUTER}, which {said}', 'routed', ROUTER)


def chained(program, name, said):
    return in_router(
        f'{program} -N {name}; {program} -A FORWARD -j {name}',
        f'{program} -F; {program} -X',
        said,
    )


class Obstacle(NamedTuple):
    do: str
    undo: str
    said: str
    path: str = 'local'
    namespace: str | None = None
    #: Of whom it is said, if not of the sender.
    guest: cloud.Guest | None = None


COMMON = {
    'receivers_meter': Obstacle(
        metered(f'dl_dst={B.mac}'), NO_METER, 'has a limit', guest=B
    ),
    'policing': Obstacle(
        f'ovs-vsctl set Interface {B.row} ingress_policing_rate=1000000',
        f'ovs-vsctl set Interface {B.row} ingress_policing_rate=0',
        'has a limit',
        guest=B,
    ),
    'mirror': observed('mirrors', 'Mirror', 'name=m'),
    'routers_limit': in_router(
        SHAPER.format('qr-2'), 'tc qdisc del dev qr-2 root', 'has a bandwidth'
    ),
    'fwaas': chained(
        'iptables-nft', 'neutron-l3-agent-fwaas-defau', 'has FWaaS'
    ),
    'ipsec': Obstacle(
        'ip xfrm policy add src 192.0.2.1 dst 192.0.2.2 dir out',
        'ip xfrm policy flush',
        'not to other hosts, as the host has IPsec',
        'vxlan',
    ),
}
RARE = {
    'shaping': Obstacle(
        f'ovs-vsctl -- --id=@it create QoS type=linux-htb '
        f'other_config:max-rate=1000000000 -- set Port {B.row} qos=@it',
        f'ovs-vsctl clear Port {B.row} qos',
        'has a limit',
        guest=B,
    ),
    'filter_on_qvb': Obstacle(
        f'tc filter add dev {A.qvb} egress prio 9 u32 match u32 0 0',
        f'tc filter del dev {A.qvb} egress prio 9',
        'has a limit',
    ),
    'nobodys_meter': Obstacle(metered('udp'), NO_METER, "is no port's"),
    'routers_meter': Obstacle(
        metered('in_port=qr-2'), NO_METER, 'which has a meter', 'routed'
    ),
    'sflow': observed('sflow', 'sFlow', 'agent=lo targets=127.0.0.1'),
    'netflow': observed('netflow', 'NetFlow', 'targets=\\"127.0.0.1:2055\\"'),
    'ipfix': observed('ipfix', 'IPFIX', 'targets=127.0.0.1'),
    'sampling': Obstacle(
        with_flow('udp', 'sample(probability=1,collector_set_id=1)'),
        NO_FLOW,
        'samples packets',
    ),
    'copying_flow': Obstacle(
        with_flow(f'in_port={A.row}', 'output:qr-2'), NO_FLOW, 'copies packets'
    ),
    'taas': Obstacle(
        'ovs-vsctl add-br br-tap -- add-port br-tap patch-tap-int -- set '
        'Interface patch-tap-int type=patch options:peer=patch-int-tap -- '
        'add-port br-int patch-int-tap tag=99 -- set Interface patch-int-tap '
        'type=patch options:peer=patch-tap-int; '
        + with_flow(f'in_port={A.row}', 'output:patch-int-tap'),
        f'{NO_FLOW}; ovs-vsctl del-br br-tap -- del-port patch-int-tap',
        'Tap-as-a-Service',
    ),
    'metering': chained('iptables-nft', 'neutron-meter-l-1', 'has a metering'),
    'stateful_rule': in_router(
        'ip6tables-nft -A FORWARD -m conntrack --ctstate INVALID -j DROP',
        'ip6tables-nft -F',
        'has a rule with conntrack',
    ),
    'nftables': in_router(
        'nft add table inet other', 'nft delete table inet other', 'has the'
    ),
    'legacy_iptables': chained(
        'iptables-legacy', 'neutron-meter-l-1', 'has a m'
    ),
    'unseen_router': Obstacle(
        f'touch /run/netns/away; mount --bind /run/netns/{ROUTER} '
        f'/run/netns/away; ip netns del {ROUTER}; sleep 3',
        f'touch /run/netns/{ROUTER}; mount --bind /run/netns/away '
        f'/run/netns/{ROUTER}; ip netns del away',
        'cannot be seen from here',
        'routed',
    ),
    'tunnel_checksums': Obstacle(
        'ovs-vsctl set Interface tunnel options:csum=true',
        'ovs-vsctl remove Interface tunnel options csum',
        'have UDP checksums',
        'vxlan',
    ),
    'tunnel_without_gro': Obstacle(
        'ethtool -K vxlan_sys_4789 gro off',
        'ethtool -K vxlan_sys_4789 gro on',
        'vxlan_sys_4789 has GRO off',
        'vxlan',
    ),
    'address_on_loopback': Obstacle(
        'ip link set lo up; ip address add 203.0.113.1/32 dev lo',
        'ip address del 203.0.113.1/32 dev lo',
        'lo is a kind of device that the bypass does not know',
        'vxlan',
    ),
    'filter_on_card': Obstacle(
        f'tc qdisc replace dev {cloud.CARD} clsact; '
        f'tc filter add dev {cloud.CARD} ingress prio 9 u32 match u32 0 0',
        f'tc qdisc del dev {cloud.CARD} clsact',
        f'a qdisc or filters on {cloud.CARD}',
        'vlan',
    ),
}


class ObstacleTest(case.Case):
    def check(self, obstacle):
        flow = self.flow(obstacle.path)
        self.addCleanup(cloud.await_all, self.hosts)
        self.addCleanup(self.run_on, obstacle.undo, obstacle.namespace)
        self.change(flow, obstacle.do, obstacle.namespace)
        self.assertSlow(flow)
        guest = obstacle.guest or flow.guests[0]
        self.host.await_standing(guest, obstacle.said)
        self.assertSlow(flow)
        if obstacle.path != 'local':
            self.flow().warm()

    def test_a_meter_of_20_passes_20_a_second(self):
        flow = self.flow()
        self.addCleanup(cloud.await_all, self.hosts)
        self.addCleanup(self.run_on, NO_METER)
        self.change(flow, metered(f'in_port={A.row}', 20))
        start, count = time.monotonic(), 0
        for _ in range(20):
            count += len(flow.burst()[0])
        self.assertIn(
            count, range(1, int(20 * (time.monotonic() - start + 2)))
        )
        self.flow('vlan').warm()

    def test_a_later_tcx_program_on_a_card_has_its_say(self):
        flow = self.flow('vlan').warm(side=1)
        self.addCleanup(cloud.await_all, self.hosts)
        with cloud.inside(self.host.name), contextlib.ExitStack() as undo:
            index = socket.if_nametoindex(cloud.CARD)
            if libbpf.tcx_ids(index) is None:
                self.assertRegex(platform.release(), r'^(5|6\.[0-5])\.')
                return
            to_nowhere = libbpf.Program(floor.redirect_to(1 << 30))
            to_nowhere.attach_tcx(index, libbpf.TCX_SIDES[0])
            undo.callback(to_nowhere.detach_tcx, index)
            # The probes would be lost whether or not the agent had noticed.
            self.host.await_standing(cloud.E, f'filters on {cloud.CARD}')
            self.assertEqual([to_nowhere.id], libbpf.tcx_ids(index))
            self.assertEqual([], flow.burst(side=1)[0])

    def test_translated_packets_all_cross_the_router(self):
        gateway = cloud.address(2, 4, 1)
        self.addCleanup(self.run_on, 'iptables -t nat -F', ROUTER)
        self.run_on(
            f'iptables -t nat -A POSTROUTING -p tcp -j SNAT --to {gateway}',
            ROUTER,
        )
        self.host.await_standing(A)
        with traffic.Stream(cloud.PATHS['routed']) as stream:
            self.assertEqual(gateway, stream.ends[1].getpeername()[0])
            before, upsets = self.host.slow_packets(A)[0], stream.upsets()
            for _ in range(200):
                self.assertTrue(stream.carries(100))
                self.assertLess(before, now := self.host.slow_packets(A)[0])
                before = now
            self.assertEqual(upsets, stream.upsets())

    def test_nor_do_they_follow_a_flooded_copy_out_of_the_host(self):
        """That copy is the only one that comes out unchanged."""
        self.addCleanup(self.restore_flows)
        self.switch.ofctl(
            *('add-flow', 'br-int'),
            f'priority=99,tcp,in_port={A.row},actions=output:qr-1,'
            'mod_vlan_vid:1,output:patch-tun',
        )
        self.test_translated_packets_all_cross_the_router()


for _name, _obstacle in (COMMON | RARE).items():

    def _test(self, obstacle=_obstacle):
        self.check(obstacle)

    _test = case.full_only(_test) if _name in RARE else _test
    setattr(ObstacleTest, f'test_{_name}', _test)
