# SPDX-License-Identifier: Apache-2.0
"""Lists the connection table for an operator, a million entries at a time."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import ctypes
import socket
import time
from typing import Any
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import table
from os_vif_internalport.bpf.bypass import reading as bypass
from os_vif_internalport.bpf.inspection import reading
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import protocols

# With the size of an address, by IP version.
_FAMILIES = {4: (socket.AF_INET, 4), 6: (socket.AF_INET6, 16)}
_DIRECTIONS = [each.value for each in reading.DIRECTIONS]
_PROTOCOLS = [protocols.protocol_name(number) for number in range(256)]
_TCP_STATES = [each.name for each in layout.TcpState]
# By the flags REPLIED and ASSURED, as conntrack names them.
_STATES = ('UNREPLIED', 'REPLIED', 'UNREPLIED', 'ASSURED')
_FLOW_BYTES = ctypes.sizeof(layout.Flow)
_ENDED = int(table.Flag.ENDED)


class _Port(NamedTuple):
    id: str
    #: What marks a connection that its present rules have refused.
    revoked: int
    #: By the ids of its rules.
    groups: dict[int, str | None]


def connections(
    maps: maps_.Maps, slots: Mapping[str, int], selection: insight.Selection
) -> Iterator[tuple[insight.Connection, int, bytes]]:
    """Yield each that is alive, with its slot and its entry."""
    library, ports = reading.Library(maps), {}
    for port_id, slot in slots.items():
        port = maps.port(slot)
        groups = {id_: r.group_id for id_, r in library.rules(port).items()}
        ports[slot] = _Port(port_id, table.revoked_by(port), groups)
    address = selection.address
    packed = address.packed.ljust(16, b'\0') if address else b''
    bypassing = bypass.connections(maps)
    ids = {slot: port.id.encode() for slot, port in ports.items()}
    for slot, entry in table.packed_entries(maps, ids):
        # This is quick, and leaves few for the exact test.
        if packed not in entry:
            continue
        fields = table.LISTED.unpack(entry)
        judged, expires_s, flags, state, rule, born_s = fields[6:]
        (port_id, revoked, groups), now_s = ports[slot], int(time.monotonic())
        protocol, version = fields[4:6]
        if (
            expires_s < now_s
            or judged == revoked
            or flags & _ENDED
            or selection.protocol not in (None, protocol)
            or (address and address.version != version)
            or (address and packed not in fields[:2])
        ):
            continue
        found = insight.Connection(
            port_id,
            _DIRECTIONS[flags & 1],
            _PROTOCOLS[protocol],
            *ends(fields[:6], flags & 1),
            _TCP_STATES[state]
            if protocol == protocols.TCP
            else _STATES[flags >> 1 & 3],
            now_s - born_s,
            expires_s - now_s,
            groups.get(rule),
            bool(bypassing) and (slot, entry[:_FLOW_BYTES]) in bypassing,
        )
        if selection.destination_port in (None, found.destination_port):
            yield found, slot, entry


def ends(
    flow: Sequence[Any], direction: int, has_ports: bool = True
) -> tuple[str, int | None, str, int | None]:
    """Return the source and its port, then the destination and its port.

    The flow is given as the first of its fields.
    """
    local, remote, local_port, remote_port, protocol, version = flow
    family, size = _FAMILIES[version]
    local = socket.inet_ntop(family, local[:size])
    remote = socket.inet_ntop(family, remote[:size])
    if not (has_ports and protocol in protocols.WITH_PORTS):
        local_port = remote_port = None
    if direction:
        return remote, remote_port, local, local_port
    return local, local_port, remote, remote_port
