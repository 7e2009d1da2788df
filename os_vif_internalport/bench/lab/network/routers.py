# SPDX-License-Identifier: Apache-2.0
"""Routers as the L3 agent makes them: a namespace, with ports on br-int."""

from collections.abc import Sequence
import uuid

from os_vif_internalport.bench.lab.network import binding
from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.lab.network import switch as switch_
from os_vif_internalport.bench.lab.sandbox import programs

_FORWARD = {
    False: 'net.ipv4.ip_forward=1',
    True: 'net.ipv6.conf.all.forwarding=1',
}
_LIBERAL = 'net.netfilter.nf_conntrack_tcp_be_liberal=1'


def add(
    switch: switch_.Switch, wanted: layout.Layout, host: str
) -> list[binding.Binding]:
    """Add a host's routers. Return their ports, for the agent to bind."""
    routers = {
        f'qrouter-{index}-{wanted.namespace(host)}': router
        for index, router in enumerate(wanted.routers)
        if router.host == host
    }
    rows, moves, ports = [], [], []
    for namespace, router in routers.items():
        moves += [f'netns add {namespace}']
        for network, address in router.legs:
            name, mac = _device(namespace, network), network.mac(address)
            rows += (
                f'-- add-port br-int {name} tag={network.number} -- set '
                f'Interface {name} type=internal mtu_request={wanted.mtu}'
            ).split()
            moves += [f'link set {name} address {mac} netns {namespace}']
            ports.append(
                binding.Binding(
                    _port_id(namespace, network),
                    mac,
                    network.number,
                    wanted.network_type(network),
                )
            )
    if routers:
        switch.vsctl(*rows)
        programs.ip(*moves)
    taps = [port for port in wanted.testers if port.is_tap]
    for namespace, router in routers.items():
        _configure(router, namespace, taps)
    return ports


def _port_id(namespace: str, network: layout.Network) -> str:
    # Every case's routers are in one /run/netns, so no two share a name.
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f'{namespace}/{network.number}'))


def _device(namespace: str, network: layout.Network) -> str:
    return f'qr-{_port_id(namespace, network)}'[:14]


def _addresses(network: layout.Network, address: str) -> list[str]:
    if not network.is_ipv6:
        return [network.cidr(address)]
    # A router asks for its neighbours from its link-local address.
    return [f'{network.cidr(address)} nodad', 'fe80::1/64 nodad']


def _configure(
    router: layout.Router, namespace: str, taps: Sequence[layout.Port]
) -> None:
    commands = []
    for network, address in router.legs:
        name = _device(namespace, network)
        commands += [
            f'link set {name} addrgenmode none',
            *(
                f'address add dev {name} {each}'
                for each in _addresses(network, address)
            ),
            f'link set {name} up',
            *(
                f'neighbour add {port.address} lladdr {port.mac} dev {name}'
                for port in taps
                if port.network == network
            ),
        ]
    for floating, _ in router.floating_ips:
        commands += [f'address add {floating}/32 dev {name}']
    programs.ip(*commands, namespace=namespace)

    inside = ('ip', 'netns', 'exec', namespace)
    if len(router.legs) > 1:
        programs.run(
            *inside, 'sysctl', '-ew', _FORWARD[network.is_ipv6], _LIBERAL
        )
    if router.has_nat:
        rules = []
        for floating, fixed in router.floating_ips:
            rules += [f'-A PREROUTING -d {floating} -j DNAT --to {fixed}']
            rules += [f'-A POSTROUTING -s {fixed} -j SNAT --to {floating}']
        rules += [f'-A POSTROUTING -o {name} -j SNAT --to {address}']
        table = '\n'.join(['*nat', *rules, 'COMMIT', ''])
        programs.run(*inside, 'iptables-restore', stdin=table)
