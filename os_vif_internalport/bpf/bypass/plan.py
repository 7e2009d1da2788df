# SPDX-License-Identifier: Apache-2.0
"""Decides what may be skipped, from all that has been found."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import re
from typing import NamedTuple

from os_vif_internalport import names
from os_vif_internalport.bpf.bypass import layout
from os_vif_internalport.bpf.bypass import routers as routers_
from os_vif_internalport.bpf.bypass import switch

_MAC = re.compile(r'([0-9a-f]{2}:){5}[0-9a-f]{2}')
_OF_ROUTER, _GATEWAY = 'qr-', 'qg-'
_LIMITED = 'it has a limit on its bandwidth or its packets'


class Guest(NamedTuple):
    short_id: str
    slot: int
    is_stateful: bool
    #: Its link to Open vSwitch has a qdisc or a filter that is not ours.
    is_limited: bool
    is_subport: bool = False


@dataclasses.dataclass
class Plan:
    """The first four are the maps of src/bypass/route.h."""

    guests: dict[int, int] = dataclasses.field(default_factory=dict)
    stations: dict[int, int] = dataclasses.field(default_factory=dict)
    neighbours: dict[int, int] = dataclasses.field(default_factory=dict)
    tunnel_ports: dict[int, int] = dataclasses.field(default_factory=dict)
    #: By slot.
    standings: dict[int, str] = dataclasses.field(default_factory=dict)


def make(
    guests: Sequence[Guest],
    facts: switch.Facts,
    routers: Mapping[str, routers_.Finding],
    ways_out: Mapping[str, str | None] | None,
) -> Plan:
    """``ways_out`` has any obstacle by type of network, unless it is local."""
    rows = collections.defaultdict(list)
    for each in facts.interfaces:
        if _MAC.fullmatch(each.mac):
            rows[names.short_id(each.port_id)].append(each)
    own = {guest.short_id: rows.pop(guest.short_id, []) for guest in guests}
    others = [each for its in rows.values() for each in its]
    plan = Plan()
    for each in facts.interfaces:
        if port := each.udp_port:
            plan.tunnel_ports[port] = 1
    detours = _clear_routers(plan, others, routers, facts.metered)
    for guest in sorted(guests, key=lambda guest: guest.slot):
        # A trunk's parent has several rows, and the agent binds one.
        row = max(own[guest.short_id], key=_is_bound, default=None)
        if obstacle := next(_against(guest, row, facts), None):
            plan.standings[guest.slot] = f'no: {obstacle}'
            continue
        assert row
        mac, buts = _number(row.mac), [*detours.get(row.tag, ())]
        plan.guests[guest.slot] = mac
        if ways_out is not None:
            station = mac | (row.segment & 0xFFFF) << 48
            plan.stations.setdefault(station, guest.slot)
            unknown = f"its network's type is {row.network_type or 'unknown'}"
            if obstacle := ways_out.get(row.network_type, unknown):
                buts.append(f'not to other hosts, as {obstacle}')
        whole = 'yes, on this host' if ways_out is None else 'yes'
        plan.standings[guest.slot] = (
            f'partly: {"; ".join(buts)}' if buts else whole
        )
    return plan


def _against(
    guest: Guest, row: switch.Interface | None, facts: switch.Facts
) -> Iterator[str]:
    if facts.obstacle:
        yield facts.obstacle
    if guest.is_subport:
        yield "it is a trunk's subport"
    if not guest.is_stateful:
        yield 'it has no stateful security groups'
    if guest.slot >= layout.BYPASS_PORTS:
        yield f'only the first {layout.BYPASS_PORTS} ports of a host do'
    if not row:
        yield 'it has no row in OVSDB'
    elif guest.is_limited or row.port_id in facts.metered:
        yield _LIMITED


def _clear_routers(
    plan: Plan,
    ports: Sequence[switch.Interface],
    routers: Mapping[str, routers_.Finding],
    metered: frozenset[str],
) -> dict[int | None, list[str]]:
    """Return, by local VLAN id, which routers are not skipped and why."""
    holders = collections.defaultdict(list)
    for name, finding in routers.items():
        for device in finding.devices:
            holders[device].append((name, finding.obstacle))
    limited = {
        name
        for port in ports
        if port.port_id in metered
        for name, _ in holders[port.name, port.mac]
    }
    detours: dict[int | None, list[str]] = collections.defaultdict(list)
    for port in ports:
        unseen = (f'the router of {port.name}', 'cannot be seen from here')
        found = [
            (name, 'has a meter' if name in limited else obstacle)
            for name, obstacle in holders[port.name, port.mac] or [unseen]
        ]
        said = [f'not through {n}, which {why}' for n, why in found if why]
        if port.name.startswith(_OF_ROUTER):
            detours[port.tag] += said
        # Tenants choose MAC addresses, so two ports may have the same.
        mac = _number(port.mac)
        # A packet with a bad checksum leaves a gateway without NAT, and would
        # show the way to good ones.
        is_cleared = not said and not port.name.startswith(_GATEWAY)
        plan.neighbours[mac] = plan.neighbours.get(mac, 1) and int(is_cleared)
    return detours


def _is_bound(row: switch.Interface) -> bool:
    return bool(row.network_type)


def _number(mac: str) -> int:
    return int.from_bytes(bytes.fromhex(mac.replace(':', '')), 'little')
