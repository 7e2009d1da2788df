# SPDX-License-Identifier: Apache-2.0
"""Lists the connection table for an operator, a million entries at a time."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Mapping
import socket
import time
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import table
from os_vif_internalport.bpf.inspection import reading
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import protocols

#: With the size of an address, by IP version.
FAMILIES = {4: (socket.AF_INET, 4), 6: (socket.AF_INET6, 16)}

_DIRECTIONS = [each.value for each in reading.DIRECTIONS]
_PROTOCOLS = [protocols.protocol_name(number) for number in range(256)]
_TCP_STATES = [each.name for each in layout.TcpState]
# By the flags REPLIED and ASSURED, as conntrack names them.
_STATES = ('UNREPLIED', 'REPLIED', 'UNREPLIED', 'ASSURED')
_ENDED = int(table.Flag.ENDED)


class _Port(NamedTuple):
    id: str
    #: What marks a connection that its present rules have refused.
    revoked: int
    #: By the ids of its rules.
    groups: dict[int, str | None]


def connections(
    maps: maps_.Maps, slots: Mapping[str, int], selection: insight.Selection
) -> Iterator[tuple[insight.Connection, int, table.Entry]]:
    """Yield each that is alive, with its slot and its entry."""
    library, ports = reading.Library(maps), {}
    for port_id, slot in slots.items():
        port = maps.port(slot)
        groups = {id_: r.group_id for id_, r in library.rules(port).items()}
        ports[slot] = _Port(port_id, table.revoked_by(port), groups)
    address = str(selection.address) if selection.address else None
    if selection.address:
        # As the kernel's are spelt, which differs for ::ffff:192.0.2.1.
        family, _ = FAMILIES[selection.address.version]
        address = socket.inet_ntop(family, selection.address.packed)
    for slot, entry in table.entries_of(maps, ports):
        now_s, its = int(time.monotonic()), ports[slot]
        if (
            entry.expires_s >= now_s
            and entry.judged != its.revoked
            and not entry.flags & _ENDED
            and selection.protocol in (None, entry.flow.protocol)
        ):
            found = _connection(its, entry, now_s)
            if address in (None, found.source, found.destination) and (
                selection.destination_port in (None, found.destination_port)
            ):
                yield found, slot, entry


def ends(
    flow: layout.Flow, direction: int, has_ports: bool = True
) -> tuple[str, int | None, str, int | None]:
    """Return the source and its port, then the destination and its port."""
    family, size = FAMILIES[flow.version]
    packed = bytes(flow)
    local = socket.inet_ntop(family, packed[:size])
    remote = socket.inet_ntop(family, packed[16 : 16 + size])
    local_port = remote_port = None
    if has_ports and flow.protocol in protocols.WITH_PORTS:
        local_port, remote_port = flow.local_port, flow.remote_port
    if direction:
        return remote, remote_port, local, local_port
    return local, local_port, remote, remote_port


def _connection(
    port: _Port, entry: table.Entry, now_s: int
) -> insight.Connection:
    flow, flags = entry.flow, entry.flags
    is_tcp = flow.protocol == protocols.TCP
    return insight.Connection(
        port.id,
        _DIRECTIONS[flags & 1],
        _PROTOCOLS[flow.protocol],
        *ends(flow, flags & 1),
        _TCP_STATES[entry.state] if is_tcp else _STATES[flags >> 1 & 3],
        max(now_s - entry.born_s, 0),
        entry.expires_s - now_s,
        port.groups.get(entry.rule),
    )
