# SPDX-License-Identifier: Apache-2.0
"""What lies between the ``br-int`` of two hosts.

Each host has one card, which carries the tenants' VLANs and one VLAN for the
hosts' own addresses. Either OVS bridges or Linux bridges share it out. The
bare underlay, which is the lightest, has a card for each.
"""

from collections.abc import Mapping
from collections.abc import Sequence

from os_vif_internalport.bench.lab.network import agent_flows
from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import study

ADDRESSES = ('203.0.113.129', '203.0.113.130')
BARE = 'bare'

_NIC = compute_host.NIC
_PROVIDER_NIC = 'provider'
_MESH_VLAN = 4000
_OFFLOADS = ('rx', 'tx', 'sg', 'tso', 'gso', 'gro')


def lay_cables(namespaces: Sequence[str], case: study.Case) -> None:
    lay_cable(namespaces, case.mtu, _NIC)
    if case.underlay == BARE:
        lay_cable(namespaces, case.mtu, _PROVIDER_NIC)


def lay_cable(namespaces: Sequence[str], mtu: int, card: str) -> None:
    near, far = (f'name {card} mtu {mtu} netns {each}' for each in namespaces)
    programs.ip(f'link add {near} type veth peer {far}')
    for namespace in namespaces:
        programs.ip(
            f'link set {card} addrgenmode none',
            f'link set {card} up',
            namespace=namespace,
        )


def join(
    host: compute_host.ComputeHost,
    index: int,
    case: study.Case,
    local_vlans: Mapping[str, Sequence[int]],
) -> list[str]:
    """Join a host to its cards, for the networks of each type.

    Return the flows that br-int needs for it.
    """
    if not case.offloads:
        host.turn_off(_NIC, *_OFFLOADS)
    own = _NIC if case.underlay == BARE else _share_card(host, case)
    programs.ip(
        f'address add {ADDRESSES[index]}/25 dev {own}', f'link set {own} up'
    )
    flows = []
    for kind, vlans in local_vlans.items():
        if kind == 'vlan':
            flows += _over_vlans(host, case, vlans)
        else:
            _over_tunnel(host, index, kind, vlans)
    return flows


def _share_card(host: compute_host.ComputeHost, case: study.Case) -> str:
    """Return the device for the host's own address."""
    if case.underlay == 'ovs':
        host.add_ovs_bridge('br-eth')
        host.switch.vsctl(
            *('add-port', 'br-eth', _NIC),
            *_internal('br-eth', 'br-mesh', case.mtu),
            *('--', 'set', 'Port', 'br-mesh', f'tag={_MESH_VLAN}'),
        )
    else:
        host.add_linux_bridge('br-mesh')
        programs.ip(f'link add mesh link {_NIC} type vlan id {_MESH_VLAN}')
        host.enslave('mesh', 'br-mesh')
    return 'br-mesh'


def _over_vlans(
    host: compute_host.ComputeHost,
    case: study.Case,
    local_vlans: Sequence[int],
) -> list[str]:
    host.add_ovs_bridge('br-prv')
    host.switch.vsctl(*_patch(('br-int', 'br-prv'), agent_flows.TO_VLANS))
    if case.underlay == BARE:
        host.switch.vsctl('add-port', 'br-prv', _PROVIDER_NIC)
    elif case.underlay == 'ovs':
        host.switch.vsctl(*_patch(('br-prv', 'br-eth'), ('to-eth', 'to-prv')))
    else:
        host.switch.vsctl(*_internal('br-prv', 'to-aux', case.mtu))
        host.add_linux_bridge('br-aux')
        for device in (_NIC, 'to-aux'):
            host.enslave(device, 'br-aux')
    inward, outward = agent_flows.for_vlans(local_vlans)
    host.switch.replace_flows('br-prv', outward)
    return inward


def _over_tunnel(
    host: compute_host.ComputeHost,
    index: int,
    kind: str,
    local_vlans: Sequence[int],
) -> None:
    host.add_ovs_bridge('br-tun')
    host.switch.vsctl(
        *_patch(('br-int', 'br-tun'), agent_flows.TO_TUNNELS),
        *('--', 'add-port', 'br-tun', agent_flows.TUNNEL),
        *('--', 'set', 'Interface', agent_flows.TUNNEL, f'type={kind}'),
        *('options:key=flow', 'options:df_default=true'),
        f'options:local_ip={ADDRESSES[index]}',
        f'options:remote_ip={ADDRESSES[1 - index]}',
    )
    flows = agent_flows.for_tunnels(local_vlans, kind)
    host.switch.replace_flows('br-tun', flows)


def _internal(bridge: str, name: str, mtu: int) -> list[str]:
    return (
        f'-- add-port {bridge} {name} '
        f'-- set Interface {name} type=internal mtu_request={mtu}'
    ).split()


def _patch(bridges: Sequence[str], ports: Sequence[str]) -> list[str]:
    return [
        word
        for bridge, port, peer in zip(bridges, ports, ports[::-1], strict=True)
        for word in (
            f'-- add-port {bridge} {port} '
            f'-- set Interface {port} type=patch options:peer={peer}'
        ).split()
    ]
