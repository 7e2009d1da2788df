# SPDX-License-Identifier: Apache-2.0
"""The BPF firewall's rules, connections and drops, from its maps alone."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses
import time

from os_vif_internalport.bpf import events
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import programs
from os_vif_internalport.bpf import table
from os_vif_internalport.bpf.inspection import listing
from os_vif_internalport.bpf.inspection import reading
from os_vif_internalport.bpf.policy import uses
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import protocols

_LOOK_FOR_PORTS_S = 1


class Bpf(insight.Insight):
    def __init__(self, maps: maps_.Maps) -> None:
        self._maps = maps
        self._slots = self._maps.ids()
        self._library = reading.Library(self._maps)

    def port_ids(self) -> list[str]:
        return list(self._slots)

    def rules(self, port: str) -> list[insight.Rule]:
        found, counts = (
            self._maps.port(self._slots[port]),
            uses.Uses(self._maps),
        )
        return [
            dataclasses.replace(rule, connections=counts.count(found, rule_id))
            for rule_id, rule in self._library.rules(found).items()
        ]

    def rules_aside(self, port: str) -> str | None:
        mode = layout.Mode(self._maps.port(self._slots[port]).mode)
        return {
            layout.Mode.CLOSED: 'is closed: see "internalport status"',
            layout.Mode.OPEN: 'has no port security, and passes everything',
            layout.Mode.STATELESS: 'is stateless, so packets are counted',
        }.get(mode)

    def connections(
        self, ports: Sequence[str], selection: insight.Selection
    ) -> Iterator[insight.Connection]:
        slots = {port: self._slots[port] for port in ports}
        for found, _, _ in listing.connections(self._maps, slots, selection):
            yield found

    def end_connections(
        self, ports: Sequence[str], selection: insight.Selection
    ) -> Iterator[insight.Connection]:
        loaded = programs.Programs(self._maps)
        slots = {port: self._slots[port] for port in ports}
        listed = listing.connections(self._maps, slots, selection)
        for found, slot, entry in listed:
            if loaded.end(
                table.Adoption(layout.Flow.from_buffer_copy(entry), slot)
            ):
                yield found

    def drops(self, port: str) -> dict[str, int]:
        counts = self._maps.report(self._slots[port]).drops
        return {cause.name.lower(): count for cause, count in counts.items()}

    def follow_drops(
        self, ports: Sequence[str]
    ) -> Iterator[insight.Drop | insight.Missed]:
        follower = events.Follower(self._maps, layout.EventKind.DROP)
        while True:
            # A port that is plugged anew may get another slot.
            now = self._maps.ids()
            slots = {now[port]: port for port in ports if port in now}
            for _ in range(int(_LOOK_FOR_PORTS_S / events.POLL_S)):
                for batch in follower.poll(slots):
                    if batch.port_id == slots[batch.slot]:
                        yield from _drops(batch)
                time.sleep(events.POLL_S)


def _drops(batch: events.Batch) -> Iterator[insight.Drop | insight.Missed]:
    if batch.missed:
        yield insight.Missed(batch.port_id, batch.missed)
    for event in batch.events:
        flow = event.flow
        drop = insight.Drop(
            batch.port_id,
            reading.DIRECTIONS[event.direction].value,
            event.verdict.name.lower(),
            source_mac=event.frame[6:12].hex(':'),
        )
        if flow.version:
            fields = table.LISTED.unpack(bytes(table.Entry(flow)))[:6]
            ends = listing.ends(fields, event.direction, event.is_whole)
            drop = drop._replace(
                protocol=protocols.protocol_name(flow.protocol),
                source=ends[0],
                source_port=ends[1],
                destination=ends[2],
                destination_port=ends[3],
            )
        yield drop
