# SPDX-License-Identifier: Apache-2.0
"""A quicker way to a port's rules, for the packets of its own addresses.

A name can only be looked up one hexadecimal digit at a time, and the kernel
takes four times as long to match one as to match an address. So a tree on the
guest's address comes first. The address is only a hint: a leaf names the
port's devices exactly, and does what the flat rules do to such a packet. Every
other packet goes on to the index.
"""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence
import functools
import socket

from os_vif_internalport.contract import verdict
from os_vif_internalport.iptables.driver import index as index_
from os_vif_internalport.iptables.driver import rules
from os_vif_internalport.iptables.driver import trie

#: The packed addresses of each port, in one IP version, by its tap's name.
Addresses = Mapping[str, Sequence[bytes]]

_BITS_PER_DIGIT = 3
# With the index below it, see there.
_MAX_HEIGHT = 6
# Tenants choose addresses. Past this limit, a hint would be no quicker.
_MAX_CUTS = 48


def add(index: index_.Index, chain: str, addresses: Addresses) -> None:
    """Put a shortcut at the head of a chain."""
    taps: dict[bytes, list[str]] = {}
    for tap in sorted(addresses):
        for address in addresses[tap][: verdict.MAX_SHORTCUTS]:
            taps.setdefault(address, []).append(tap)
    leaves = {
        option: {
            address: found
            for address, sharing in taps.items()
            if len(sharing) <= verdict.MAX_SHARING
            and (found := _leaves(index.flat, chain, option, address, sharing))
        }
        for option in ('-s', '-d')
    }
    if not all(leaves.values()):
        return

    general, otherwise, verb = index.chains[chain], [], '-j'
    if not index.flat.tests_device_out:
        # Here a leaf ends with RETURN, and so must be reached by gotos alone.
        rest = index.add(f'{chain} index', general)
        general = otherwise = [f'-g {rest}']
        verb = '-g'

    def by_bridge(option: str, address: bytes) -> list[str]:
        """Pass over each other port of an address in one cheap rule."""
        *others, (_, last) = leaves[option][address].items()
        hint = _hint(option, address)
        return [
            f'{hint} -i qbr{tap.removeprefix("tap")} -g '
            + index.add(f'{chain} {hint} {tap}', [*leaf, *otherwise])
            for tap, leaf in others
        ] + last

    entries = []
    for option, kind in (('-s', 'tap+'), ('-d', 'qvb+')):
        top = index.add_tree(
            f'{chain} {option}',
            {_key(each): by_bridge(option, each) for each in leaves[option]},
            functools.partial(_goto, option, len(next(iter(taps)))),
            _MAX_HEIGHT,
            _MAX_CUTS,
            otherwise,
        )
        entries.append(f'{rules.match((rules.PHYSDEV_IN, kind))} {verb} {top}')
    index.chains[chain] = [*entries, *general]


def _leaves(
    flat: rules.Flat,
    chain: str,
    option: str,
    address: bytes,
    taps: Sequence[str],
) -> dict[str, list[str]]:
    found = {}
    hint = _hint(option, address)
    for tap in taps:
        qvb = 'qvb' + tap.removeprefix('tap')
        device_in, device_out = (tap, qvb) if option == '-s' else (qvb, tap)
        devices = [(rules.PHYSDEV_IN, device_in)]
        if flat.tests_device_out:
            devices.append((rules.PHYSDEV_OUT, device_out))
        fate = flat.fate(chain, devices)
        # In FORWARD, what is not accepted comes back for the index. The kernel
        # checks a chain once for each rule that leads to it, so gotos to the
        # index from all over the tree would make loading it cubic.
        if fate[-1] == rules.ACCEPT or not flat.tests_device_out:
            match = rules.match(*devices, is_bridged=flat.tests_device_out)
            found[tap] = [f'{hint} {match} {action}' for action in fate]
    return found


def _hint(option: str, address: bytes) -> str:
    return f'{option} {_spelt(address)}/{8 * len(address)}'


def _digit_count(size: int) -> int:
    return -(-8 * size // _BITS_PER_DIGIT)


def _key(address: bytes) -> str:
    """Return it in octal, so that the densest bits make whole digits."""
    number = int.from_bytes(address, 'big')
    return f'{number:0{_digit_count(len(address))}o}'


def _goto(option: str, size: int, branch: trie.Branch) -> str:
    if not branch.prefix:
        # iptables-save leaves out a match on all addresses.
        return f'-g {branch.chain}'
    open_bits = _BITS_PER_DIGIT * (_digit_count(size) - len(branch.prefix))
    first = (int(branch.prefix, 8) << open_bits).to_bytes(size, 'big')
    return f'{option} {_spelt(first)}/{8 * size - open_bits} -g {branch.chain}'


def _spelt(address: bytes) -> str:
    # As iptables-save has it, which for ::ffff:192.0.2.1 is not Python's way.
    family = socket.AF_INET if len(address) == 4 else socket.AF_INET6
    return socket.inet_ntop(family, address)
