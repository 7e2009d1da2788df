# SPDX-License-Identifier: Apache-2.0
"""Connections, as they pass between a port's table and conntrack."""

from __future__ import annotations

from collections.abc import Iterator
import ipaddress
import secrets
import socket
import time
from typing import NamedTuple
from typing import Union

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import programs as programs_
from os_vif_internalport.bpf import table

Address = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]


class Connection(NamedTuple):
    """The source is the party that opened it."""

    protocol: int
    source: Address
    destination: Address
    source_port: int
    destination_port: int
    is_replied: bool
    left_s: int
    state: layout.TcpState = layout.TcpState.NONE


def flow_of(
    way: layout.Way,
    protocol: int,
    source: tuple[Address, int],
    destination: tuple[Address, int],
) -> layout.Flow:
    local, remote = (destination, source) if way else (source, destination)
    flow = layout.Flow(protocol=protocol, version=local[0].version)
    flow.local[:], flow.local_port = local[0].packed.ljust(16, b'\0'), local[1]
    flow.remote[:] = remote[0].packed.ljust(16, b'\0')
    flow.remote_port = remote[1]
    return flow


def adopt(
    programs: programs_.Programs, slot: int, way: layout.Way, given: Connection
) -> None:
    """Enter it in a port's table. It faces the rules at its next packet."""
    flags = layout.Flag(way)
    if given.is_replied:
        flags |= layout.Flag.REPLIED | layout.Flag.KEPT | layout.Flag.PROVED
    entry = layout.Connection(
        flow_of(
            way,
            given.protocol,
            (given.source, given.source_port),
            (given.destination, given.destination_port),
        ),
        seen_s=int(time.monotonic()),
        lifetime_s=given.left_s + 1,
        flags=flags,
        state=given.state,
    )
    if given.protocol == socket.IPPROTO_TCP:
        # Until the guest sends, no reset from outside can be told true.
        entry.numbers[1] = secrets.randbits(32)
        entry.has_ended = given.state >= layout.TcpState.LAST_ACK
    programs.adopt(layout.Adoption(entry, slot))


def listed(
    maps: maps_.Maps, slot: int
) -> Iterator[tuple[layout.Way, Connection]]:
    """Yield a port's live connections, but for ICMP's queries."""
    now_s = int(time.monotonic())
    for entry in table.entries(maps, slot):
        flow = entry.flow
        left_s = entry.seen_s + entry.lifetime_s - now_s
        if flow.kind or flow.has_ah or left_s <= 0:
            continue
        size = 4 if flow.version == 4 else 16
        local = ipaddress.ip_address(bytes(flow.local[:size]))
        remote = ipaddress.ip_address(bytes(flow.remote[:size]))
        way = layout.Way(entry.flags & layout.Flag.ORIGIN)
        ends = [(local, flow.local_port), (remote, flow.remote_port)]
        source, destination = ends[::-1] if way else ends
        yield (
            way,
            Connection(
                flow.protocol,
                source[0],
                destination[0],
                source[1],
                destination[1],
                bool(entry.flags & layout.Flag.REPLIED),
                left_s,
                layout.TcpState(entry.state),
            ),
        )


def verdict_on(
    programs: programs_.Programs,
    slot: int,
    way: layout.Way,
    opening: Connection,
    mac: bytes = bytes(6),
) -> layout.Verdict:
    """Say how its first packet would fare. By default, from the right MAC."""
    ports = (opening.source_port, opening.destination_port)
    ends = zip((opening.source, opening.destination), ports)
    question = layout.Question(flow_of(way, opening.protocol, *ends))
    question.mac[:6], question.slot, question.way = mac, slot, way
    question.source_port, question.destination_port = ports
    return programs.ask(question)
