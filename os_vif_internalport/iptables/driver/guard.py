# SPDX-License-Identifier: Apache-2.0
"""Drops what comes in on a hybrid port's bridge, unless Neutron accepted it.

Neutron accepts or drops all that a port sends or gets once it has the port's
rules, also for a trusted port and one without port security. Before that, the
packets would run off the end of its chains, and pass.

The guard's chain has Neutron's prefix, so the stock driver removes it, and the
rules that lead to it, as its own leftovers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

_CHAIN = 'x-closed'
_MATCH = '-i qbr+'
# The bridge has no address, but hands the host what is sent to its MAC.
_BUILT_IN = ('FORWARD', 'INPUT')


def add(manager: Any) -> None:
    """Have each apply load it, behind the jumps to Neutron's own chains."""
    for tables in (manager.ipv4, manager.ipv6):
        table = tables['filter']
        table.add_chain(_CHAIN)
        table.add_rule(_CHAIN, '-j DROP')
        for chain in _BUILT_IN:
            table.add_rule(chain, f'{_MATCH} -j ${_CHAIN}', wrap=False)


def without(lines: Sequence[str], wrap_name: str) -> list[str]:
    """Return a live filter table's lines, less the guard's."""
    name = f'{wrap_name}-{_CHAIN}'
    words = {name, f':{name}'}
    return [line for line in lines if words.isdisjoint(line.split())]


def added(lines: Sequence[str], wrap_name: str) -> list[str]:
    """Return a live filter table's lines, with the guard among them."""
    name = f'{wrap_name}-{_CHAIN}'
    lines = [f':{name}', f'-A {name} -j DROP', *without(lines, wrap_name)]
    for chain in _BUILT_IN:
        jump = f'-A {chain} -j {wrap_name}-{chain}'
        position = lines.index(jump) + 1 if jump in lines else 0
        lines.insert(position, f'-A {chain} {_MATCH} -j {name}')
    return lines
