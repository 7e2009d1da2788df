# SPDX-License-Identifier: Apache-2.0
"""The OpenFlow rules that Neutron's agent gives a host, without l2pop or DVR.

The agent itself would need a Neutron server. A test on a real cloud holds
these to what it writes.
"""

from collections.abc import Iterable

import netaddr

#: The agent's patch ports: that on br-int, then its peer.
TO_TUNNELS = ('patch-tun', 'patch-int')
TO_VLANS = ('int-br-prv', 'phy-br-prv')
TUNNEL = 'tunnel'

INTEGRATION = (
    'priority=65535,dl_vlan=4095,actions=drop',
    'priority=0,actions=goto_table:58',
    'table=23,priority=0,actions=drop',
    'table=24,priority=0,actions=drop',
    'table=30,priority=0,actions=goto_table:58',
    'table=31,priority=0,actions=goto_table:58',
    'table=58,priority=0,actions=goto_table:59',
    'table=59,priority=0,actions=goto_table:60',
    'table=60,priority=1,actions=NORMAL',
    'table=62,priority=3,actions=NORMAL',
)
_LEARN = (
    'learn(table=20,hard_timeout=300,priority=1,NXM_OF_VLAN_TCI[0..11],'
    'NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[],load:0->NXM_OF_VLAN_TCI[],'
    'load:NXM_NX_TUN_ID[]->NXM_NX_TUN_ID[],output:OXM_OF_IN_PORT[])'
)
_MULTICAST = '01:00:00:00:00:00'
_FIRST_SEGMENT = 1000


def segment(local_vlan: int) -> int:
    """Return the id that a network has on the wire."""
    return _FIRST_SEGMENT + local_vlan


def for_port(name: str, mac: str, address: str) -> list[str]:
    """Return the flows on br-int that keep a port from spoofing."""
    here = f'in_port={name}'
    advert = f'icmp6,{here},icmp_type=136'
    link_local = netaddr.EUI(mac).ipv6_link_local()
    own = f'arp,{here},arp_spa={address},actions=goto_table:25'
    if ':' in address:
        own = f'{advert},nd_target={address},actions=goto_table:58'
    return [
        f'priority=10,{advert},actions=goto_table:24',
        f'priority=10,arp,{here},actions=goto_table:24',
        f'priority=9,{here},actions=goto_table:25',
        f'table=24,priority=2,{advert},nd_target={link_local},'
        'actions=goto_table:58',
        f'table=24,priority=2,{own}',
        f'table=25,priority=2,{here},dl_src={mac},actions=goto_table:30',
    ]


def for_limit(name: str, mac: str, meter: int) -> str:
    """Return the flow of an egress limit, with ``qos_meter_bandwidth``."""
    return (
        f'table=59,priority=100,in_port={name},dl_src={mac},'
        f'actions=meter:{meter},goto_table:60'
    )


def for_vlans(local_vlans: Iterable[int]) -> tuple[list[str], list[str]]:
    """Return the flows of br-int, and those of the physical bridge."""
    inner, outer = (f'in_port={name}' for name in TO_VLANS)
    inward = [f'priority=2,{inner},actions=drop']
    outward = [f'priority=2,{outer},actions=drop', 'priority=0,actions=NORMAL']
    for vlan in local_vlans:
        inward += [
            f'priority=3,{inner},dl_vlan={segment(vlan)},'
            f'actions={_retag(vlan)},goto_table:58'
        ]
        outward += [
            f'priority=4,{outer},dl_vlan={vlan},'
            f'actions={_retag(segment(vlan))},NORMAL'
        ]
    return inward, outward


def for_tunnels(local_vlans: Iterable[int], kind: str) -> list[str]:
    """Return the flows of br-tun."""
    patch = TO_TUNNELS[1]
    table = {'gre': 3, 'vxlan': 4}[kind]
    flows = [
        f'priority=1,in_port={patch},actions=goto_table:2',
        f'priority=1,in_port={TUNNEL},actions=goto_table:{table}',
        f'table=2,priority=0,dl_dst=00:00:00:00:00:00/{_MULTICAST},'
        'actions=goto_table:20',
        f'table=2,priority=0,dl_dst={_MULTICAST}/{_MULTICAST},'
        'actions=goto_table:22',
        'table=20,priority=0,actions=goto_table:22',
        *(f'table={n},priority=0,actions=drop' for n in (0, 3, 4, 6, 22)),
        *(
            f'table=10,{match},actions={_LEARN},output:{patch}'
            for match in (
                'priority=2,arp,arp_tha=ff:ff:ff:ff:ff:ff',
                'priority=2,icmp6,icmp_type=134',
                'priority=2,icmp6,icmp_type=136',
                'priority=1',
            )
        ),
    ]
    for vlan in local_vlans:
        flows += [
            f'table={table},priority=1,tun_id={segment(vlan)},'
            f'actions=push_vlan:0x8100,{_retag(vlan)},goto_table:10',
            f'table=22,priority=1,dl_vlan={vlan},'
            f'actions=pop_vlan,set_field:{segment(vlan)}->tun_id,'
            f'output:{TUNNEL}',
        ]
    return flows


def _retag(vlan: int) -> str:
    return f'set_field:{0x1000 | vlan}->vlan_vid'
