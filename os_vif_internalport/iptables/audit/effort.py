# SPDX-License-Identifier: Apache-2.0
"""How many rules of iptables a port's packets meet on its bridge."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence

from os_vif_internalport import names
from os_vif_internalport.contract import query
from os_vif_internalport.contract import verdict
from os_vif_internalport.iptables.audit import packet
from os_vif_internalport.iptables.audit import ranges
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.iptables.audit import trace
from os_vif_internalport.iptables.audit import wording

Direction = query.Direction

_EVERY_PACKET = (
    ('raw', 'PREROUTING'),
    ('mangle', 'PREROUTING'),
    ('mangle', 'FORWARD'),
    ('filter', 'FORWARD'),
    ('mangle', 'POSTROUTING'),
)


def of(
    families: Sequence[snapshot.Family], port: names.Port
) -> verdict.Effort | None:
    """Follow an open connection of the port's first address, both ways."""
    owned = [(f, *each) for f in families for each in _sources(f, port)]
    if not owned:
        return None
    family, sources, mac = owned[0]
    chains = family.chains(port)
    own = {chains.sources, *map(chains.own, Direction)}
    met = [
        (chain in own, count)
        for direction in Direction
        for start in _EVERY_PACKET
        for chain, count in _met(
            _follow(family, port, start, direction, sources, mac)
        )
    ]
    return verdict.Effort(
        rules=sum(count for _, count in met) / 2,
        own_rules=sum(count for is_own, count in met if is_own) / 2,
        has_shortcut={
            packet.network(sources[0], family.version): _has_shortcut(
                family, port, sources, mac
            )
            for family, sources, mac in owned
        },
    )


def _sources(
    family: snapshot.Family, port: names.Port
) -> Iterator[tuple[ranges.Ranges, int]]:
    # Neutron lists the address pairs before the port's own addresses.
    for pair in reversed(family.chains(port).pairs):
        sources = pair.values(packet.Field.SOURCE)
        macs = pair.values(packet.Field.SOURCE_MAC)
        if (
            sources
            and macs
            and not packet.network(sources[0], family.version).is_link_local
        ):
            yield sources, macs[0][0]


def _follow(
    family: snapshot.Family,
    port: names.Port,
    start: tuple[str, str],
    direction: Direction,
    sources: ranges.Ranges,
    mac: int,
) -> trace.Trace:
    guest, remote = sources[0][0], wording.ELSEWHERE[family.version]
    ends = (
        (guest, remote) if direction is Direction.EGRESS else (remote, guest)
    )
    sent = packet.Packet(*ends, source_mac=mac, state=packet.State.ESTABLISHED)
    return family.follow(*start, packet.route(port, direction), sent)


def _met(path: trace.Trace) -> Iterator[tuple[object, int]]:
    """Yield each chain, and how far down it the packet came."""
    for chain, rule in dict(path.hops).items():
        yield chain, chain.rules.index(rule) + 1 if rule else len(chain.texts)


def _has_shortcut(
    family: snapshot.Family,
    port: names.Port,
    sources: ranges.Ranges,
    mac: int,
) -> bool:
    """Only a shortcut's leaf names both a device and the guest's address."""
    start = ('filter', 'FORWARD')
    path = _follow(family, port, start, Direction.EGRESS, sources, mac)
    return any(
        rule and rule.devices and rule.values(packet.Field.SOURCE) == sources
        for _, rule in path.hops
    )
