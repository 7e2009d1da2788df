# SPDX-License-Identifier: Apache-2.0
"""Connections, as they pass between a port's table and conntrack."""

from __future__ import annotations

from collections.abc import Iterator
import ctypes
import ipaddress
import time

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import programs as programs_
from os_vif_internalport.bpf import table
from os_vif_internalport.kernel import conntrack

Address = conntrack.Address
Connection = conntrack.Connection

_ANSWERED = int(table.Flag.REPLIED | table.Flag.ASSURED)
_STATES = {each: conntrack.TcpState[each.name] for each in layout.TcpState}


def flow_of(
    direction: layout.Direction,
    protocol: int,
    source: tuple[Address, int],
    destination: tuple[Address, int],
) -> layout.Flow:
    local, remote = (
        (destination, source) if direction else (source, destination)
    )
    flow = layout.Flow(protocol=protocol, version=local[0].version)
    ends = local[0].packed.ljust(16, b'\0') + remote[0].packed
    ctypes.memmove(ctypes.byref(flow), ends, len(ends))
    flow.local_port, flow.remote_port = local[1], remote[1]
    return flow


def adopt(
    programs: programs_.Programs,
    slot: int,
    direction: layout.Direction,
    given: Connection,
) -> None:
    """Enter it in a port's table. It faces the rules at its next packet."""
    flow = flow_of(
        direction,
        given.protocol,
        (given.source, given.source_port),
        (given.destination, given.destination_port),
    )
    flags = direction | _ANSWERED * given.is_replied
    state = layout.TcpState[given.state.name]
    programs.adopt(table.Adoption(flow, slot, given.left_s, flags, state))


def listed(
    maps: maps_.Maps, slot: int
) -> Iterator[tuple[layout.Direction, Connection]]:
    """Yield a port's live connections, but for ICMP's queries."""
    now_s = int(time.monotonic())
    revoked = table.revoked_by(maps.port(slot))
    for entry in table.entries(maps, slot):
        flow = entry.flow
        left_s = entry.expires_s - now_s
        is_over = entry.judged == revoked or entry.flags & table.Flag.ENDED
        if flow.kind or flow.has_ah or left_s < 0 or is_over:
            continue
        size = 4 if flow.version == 4 else 16
        local = ipaddress.ip_address(bytes(flow.local[:size]))
        remote = ipaddress.ip_address(bytes(flow.remote[:size]))
        direction = layout.Direction(entry.flags & table.Flag.ORIGIN)
        ends = [(local, flow.local_port), (remote, flow.remote_port)]
        source, destination = ends[::-1] if direction else ends
        yield (
            direction,
            Connection(
                flow.protocol,
                source[0],
                destination[0],
                source[1],
                destination[1],
                bool(entry.flags & table.Flag.REPLIED),
                max(left_s, 1),
                _STATES[entry.state],
            ),
        )


def verdict_on(
    programs: programs_.Programs,
    slot: int,
    direction: layout.Direction,
    opening: Connection,
    mac: bytes = bytes(6),
) -> layout.Verdict:
    """Say how its first packet would fare. By default, from the right MAC."""
    ports = (opening.source_port, opening.destination_port)
    ends = zip((opening.source, opening.destination), ports)
    question = table.Question(flow_of(direction, opening.protocol, *ends))
    question.mac[:6], question.slot, question.direction = mac, slot, direction
    question.source_port, question.destination_port = ports
    return programs.ask(question)
