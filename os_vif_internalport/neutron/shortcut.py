# SPDX-License-Identifier: Apache-2.0
"""A quicker way to a port's rules, for the packets of its own addresses.

A name can only be looked up one hexadecimal digit at a time, and the kernel
takes four times as long to match one as to match an address. So a tree on the
guest's address comes first. The address is only a hint: a leaf names the
port's devices exactly, and does what the flat rules do to such a packet. Every
other packet goes on to the index.
"""

from collections.abc import Mapping
from collections.abc import Sequence
import ipaddress
import socket

from os_vif_internalport.neutron import index as index_
from os_vif_internalport.neutron import rules

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
#: The addresses of each port, by the name of its tap.
Addresses = Mapping[str, Sequence[Address]]

_BITS_PER_LEVEL = 3
_LEAVES_PER_CHAIN = 4
_MAX_LEVELS = 7
# Tenants choose addresses. Past these limits, a hint would be no quicker.
_MAX_PER_PORT = 4
_MAX_SHARING = 8


def add(
    index: index_.Index, chain: str, addresses: Addresses
) -> set[rules.Match]:
    """Put a shortcut at the head of a chain. Return the packets it takes."""
    taps: dict[Address, list[str]] = {}
    for tap in sorted(addresses):
        for address in addresses[tap][:_MAX_PER_PORT]:
            taps.setdefault(address, []).append(tap)
    leaves = {
        way: {
            address: found
            for address, sharing in taps.items()
            if len(sharing) <= _MAX_SHARING
            and (found := _leaves(index.flat, chain, way, address, sharing))
        }
        for way in ('-s', '-d')
    }
    if not all(leaves.values()):
        return set()

    general, otherwise, verb = index.chains[chain], [], '-j'
    if not index.flat.tests_way_out:
        # Here a leaf ends with RETURN, and so must be reached by gotos alone.
        rest = index.add(f'{chain} index', general)
        general = otherwise = [rules.Match().then(f'-g {rest}')]
        verb = '-g'
    entries = [
        rules.Match(physdev_in=kind).then(
            f'{verb} {_tree(index, chain, way, leaves[way], otherwise)}'
        )
        for way, kind in (('-s', 'tap+'), ('-d', 'qvb+'))
    ]
    index.chains[chain] = entries + general
    return {
        rule.match
        for by_address in leaves.values()
        for found in by_address.values()
        for rule in found
    }


def _leaves(
    flat: rules.Flat,
    chain: str,
    way: str,
    address: Address,
    taps: Sequence[str],
) -> list[rules.Rule]:
    found: list[rules.Rule] = []
    for tap in taps:
        qvb = 'qvb' + tap.removeprefix('tap')
        way_in, way_out = (tap, qvb) if way == '-s' else (qvb, tap)
        packet = rules.Match(
            physdev_in=way_in,
            physdev_out=way_out if flat.tests_way_out else None,
            is_bridged=flat.tests_way_out,
            address=f'{way} {_spelt(address)}/{address.max_prefixlen}',
        )
        fate = flat.fate(chain, packet)
        # In FORWARD, what is not accepted comes back for the index. The kernel
        # checks a chain once for each rule that leads to it, so gotos to the
        # index from all over the tree would make loading it cubic.
        if fate[-1] == rules.ACCEPT or not flat.tests_way_out:
            found += map(packet.then, fate)
    return found


def _tree(
    index: index_.Index,
    label: str,
    way: str,
    leaves: Mapping[Address, Sequence[rules.Rule]],
    otherwise: Sequence[rules.Rule],
    level: int = 1,
) -> str:
    ordered = sorted(leaves, key=int)
    differing = (int(ordered[0]) ^ int(ordered[-1])).bit_length()
    shift = max(differing - _BITS_PER_LEVEL, 0)
    if len(leaves) <= _LEAVES_PER_CHAIN or level == _MAX_LEVELS:
        shift = 0
    branches: dict[int, dict[Address, Sequence[rules.Rule]]] = {}
    for address in ordered:
        branches.setdefault(int(address) >> shift, {})[address] = leaves[
            address
        ]
    node: list[rules.Rule] = []
    for key, branch in branches.items():
        if len(branch) == 1:
            node += branch.popitem()[1]
            continue
        first = type(ordered[0])(key << shift)
        network = f'{_spelt(first)}/{first.max_prefixlen - shift}'
        below = _tree(
            index, f'{label} {network}', way, branch, otherwise, level + 1
        )
        node.append(
            rules.Match(address=f'{way} {network}').then(f'-g {below}')
        )
    return index.add(f'{label} {way}', [*node, *otherwise])


def _spelt(address: Address) -> str:
    # As iptables-save has it, which for ::ffff:192.0.2.1 is not Python's way.
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    return socket.inet_ntop(family, address.packed)
