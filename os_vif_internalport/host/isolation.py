# SPDX-License-Identifier: Apache-2.0
"""Isolates the host from a qvb device that is outside its bridge.

Open vSwitch leaves an internal port so, and up, after a reload of its kernel
module. In the words of nft, which Nova's container may lack, we load::

    table inet internalport {
        chain in  { type filter hook prerouting ...; iifname "qvb*" drop }
        chain out { type filter hook output ...;     oifname "qvb*" drop }
    }

and the same for the family arp. Packets that cross a bridge meet these hooks
under the bridge's name, so no guest's traffic matches.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import nftables
from os_vif_internalport.kernel import privileged

_PREFIX = b'qvb'


class _Chain(NamedTuple):
    name: str
    hook: int
    priority: int
    device: int


# For IP, ahead of the raw table.
_TABLES = {
    nftables.Table(nftables.INET, 'internalport'): (
        _Chain('in', nftables.PREROUTING, -310, nftables.IIFNAME),
        _Chain('out', nftables.OUTPUT, -310, nftables.OIFNAME),
    ),
    nftables.Table(nftables.ARP, 'internalport'): (
        _Chain('in', nftables.ARP_IN, 0, nftables.IIFNAME),
        _Chain('out', nftables.ARP_OUT, 0, nftables.OIFNAME),
    ),
}


@privileged.entrypoint
def is_loaded() -> bool:
    return _is_loaded()


@privileged.entrypoint
def load() -> None:
    """Replace the tables, in one transaction, unless they are whole."""
    if not _is_loaded():
        nftables.commit(*_removal(), *_creation())


@privileged.entrypoint
def unload() -> None:
    if nftables.generation() is not None:
        nftables.commit(*_removal())


@privileged.entrypoint
def generation() -> int | None:
    """Return a number that changes with any change to nftables."""
    return nftables.generation()


def _is_loaded() -> bool:
    for table, chains in _TABLES.items():
        try:
            is_dormant = table.flags() & nftables.DORMANT
        except OSError:
            return False
        rules = table.rules()
        ours = [chain for chain, rule in rules if _PREFIX in rule]
        is_whole = sorted(ours) == [each.name for each in chains]
        if is_dormant or len(rules) > len(ours) or not is_whole:
            return False
    return True


def _removal() -> Iterator[netlink.Request]:
    for table in _TABLES:
        yield from table.delete()


def _creation() -> Iterator[netlink.Request]:
    for table, chains in _TABLES.items():
        yield table.add()
        for name, hook, priority, device in chains:
            yield table.add_chain(name, hook, priority)
            yield table.add_rule(
                name, nftables.DROP, nftables.meta_is(device, _PREFIX)
            )
