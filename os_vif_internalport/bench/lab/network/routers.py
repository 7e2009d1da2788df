# SPDX-License-Identifier: Apache-2.0
"""Routers as the L3 agent makes them: a namespace, with ports on br-int."""

from collections.abc import Sequence

from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.lab.network import switch as switch_
from os_vif_internalport.bench.lab.sandbox import programs

_FORWARD = {
    False: 'net.ipv4.ip_forward=1',
    True: 'net.ipv6.conf.all.forwarding=1',
}


def add(
    switch: switch_.Switch,
    routers: Sequence[layout.Router],
    mtu: int,
    unique: str,
) -> None:
    if not routers:
        return
    rows, moves = [], []
    for index, router in enumerate(routers):
        moves += [f'netns add qrouter-{index}-{unique}']
        for network, _ in router.legs:
            name = _device(index, network)
            rows += (
                f'-- add-port br-int {name} tag={network.number} '
                f'-- set Interface {name} type=internal mtu_request={mtu}'
            ).split()
            moves += [f'link set {name} netns qrouter-{index}-{unique}']
    switch.vsctl(*rows)
    programs.ip(*moves)
    for index, router in enumerate(routers):
        _configure(router, index, f'qrouter-{index}-{unique}')


def _device(index: int, network: layout.Network) -> str:
    return f'qr-{index}-{network.number}'


def _addresses(network: layout.Network, address: str) -> list[str]:
    if not network.is_ipv6:
        return [network.cidr(address)]
    # A router asks for its neighbours from its link-local address.
    return [f'{network.cidr(address)} nodad', 'fe80::1/64 nodad']


def _configure(router: layout.Router, index: int, namespace: str) -> None:
    commands = []
    for network, address in router.legs:
        name = _device(index, network)
        commands += [
            f'link set {name} addrgenmode none',
            *(
                f'address add dev {name} {each}'
                for each in _addresses(network, address)
            ),
            f'link set {name} up',
        ]
    for floating, _ in router.floating_ips:
        commands += [f'address add {floating}/32 dev {name}']
    programs.ip(*commands, namespace=namespace)

    inside = ('ip', 'netns', 'exec', namespace)
    if len(router.legs) > 1:
        programs.run(*inside, 'sysctl', '-w', _FORWARD[network.is_ipv6])
    if router.has_nat:
        rules = []
        for floating, fixed in router.floating_ips:
            rules += [f'-A PREROUTING -d {floating} -j DNAT --to {fixed}']
            rules += [f'-A POSTROUTING -s {fixed} -j SNAT --to {floating}']
        rules += [f'-A POSTROUTING -o {name} -j SNAT --to {address}']
        table = '\n'.join(['*nat', *rules, 'COMMIT', ''])
        programs.run(*inside, 'iptables-restore', stdin=table)
