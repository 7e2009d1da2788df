# SPDX-License-Identifier: Apache-2.0
"""What lies between the ``br-int`` of two hosts.

Each host has one card, which carries the tenants' VLANs and one VLAN for the
hosts' own addresses. Either OVS bridges or Linux bridges share it out.
"""

from collections.abc import Sequence

from os_vif_internalport.bench.lab.network import agent_flows
from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import study

ADDRESSES = ('203.0.113.129', '203.0.113.130')

_NIC = compute_host.NIC
_MESH_VLAN = 4000
_OFFLOADS = ('rx', 'tx', 'sg', 'tso', 'gso', 'gro')


def lay_cable(namespaces: Sequence[str], mtu: int) -> None:
    near, far = (f'name {_NIC} mtu {mtu} netns {each}' for each in namespaces)
    programs.ip(f'link add {near} type veth peer {far}')


def join(
    host: compute_host.ComputeHost,
    index: int,
    case: study.Case,
    local_vlans: Sequence[int],
) -> list[str]:
    """Join a host to its card. Return the flows that br-int needs for it."""
    programs.ip(f'link set {_NIC} addrgenmode none', f'link set {_NIC} up')
    if not case.offloads:
        host.turn_off(_NIC, *_OFFLOADS)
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
    programs.ip(
        f'address add {ADDRESSES[index]}/25 dev br-mesh', 'link set br-mesh up'
    )
    if case.link == study.HOST_TO_HOST:
        return []
    if case.segmentation == 'vlan':
        return _over_vlans(host, case, local_vlans)
    _over_tunnel(host, index, case.segmentation, local_vlans)
    return []


def _over_vlans(
    host: compute_host.ComputeHost,
    case: study.Case,
    local_vlans: Sequence[int],
) -> list[str]:
    host.add_ovs_bridge('br-prv')
    host.switch.vsctl(*_patch(('br-int', 'br-prv'), agent_flows.TO_VLANS))
    if case.underlay == 'ovs':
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
