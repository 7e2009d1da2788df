# SPDX-License-Identifier: Apache-2.0
"""Follows ports' drops or accepts, in the rings of src/events.h."""

from __future__ import annotations

from collections.abc import Collection
from collections.abc import Iterator
import ctypes
import struct
import time
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_

POLL_S = 0.1

# A follower that stops is forgotten after so many seconds.
_FOLLOWED_S = 4
_U32 = struct.Struct('=I')
_EVENT_SIZE = ctypes.sizeof(layout.Event)


class Event(NamedTuple):
    verdict: layout.Verdict
    direction: layout.Direction
    #: As much of it as was kept.
    frame: bytes
    length: int
    flow: layout.Flow
    #: The flow's ports are those of the frame.
    is_whole: bool
    #: For an accept, the id of the rule.
    rule: int


class Batch(NamedTuple):
    slot: int
    #: Of the port that has the slot now.
    port_id: str
    events: list[Event]
    missed: int


class Follower:
    def __init__(self, maps: maps_.Maps, kind: layout.EventKind) -> None:
        self._maps, self._kind = maps, kind
        self._rings = maps.by_name['rings2']
        #: The number of the last event that was seen or missed, by slot.
        self._seen: dict[int, int] = {}
        self._renewed_s = 0

    def poll(self, slots: Collection[int]) -> Iterator[Batch]:
        """Yield what these have recorded since the last call."""
        length = maps_.ring_of(max(slots, default=0), self._kind) + 1
        counts = b''.join(self._maps.by_name['recorded2'].values(length))
        recorded = memoryview(counts).cast('Q')
        now_s = int(time.monotonic())
        is_due, self._renewed_s = now_s != self._renewed_s, now_s
        self._seen = {s: n for s, n in self._seen.items() if s in slots}
        for slot in slots:
            ring = maps_.ring_of(slot, self._kind)
            if is_due or slot not in self._seen:
                self._renew(_U32.pack(ring), now_s)
            if recorded[ring] > self._seen.setdefault(slot, recorded[ring]):
                yield self._read(slot, _U32.pack(ring), recorded[ring])

    def _renew(self, key: bytes, now_s: int) -> None:
        followed = self._maps.by_name['followed2']
        followed.put(key, _U32.pack(now_s + _FOLLOWED_S))
        if self._rings.get(key) is None:
            self._rings.put(key, bytes(layout.RING_EVENTS * _EVENT_SIZE))

    def _read(self, slot: int, key: bytes, recorded: int) -> Batch:
        ring, seen = self._rings.get(key) or b'', self._seen[slot]
        found = {}
        for at in range(0, len(ring), _EVENT_SIZE):
            words = memoryview(ring)[at : at + _EVENT_SIZE].cast('Q')
            if words[1] > seen and sum(words[1:]) % 2**64 == words[0]:
                found[words[1]] = layout.Event.from_buffer_copy(ring, at)
        # In a flood, the ring has gone round since the count was read.
        self._seen[slot] = max([recorded, *found])
        return Batch(
            slot,
            self._maps.port(slot).id.decode(),
            [_event(found[number]) for number in sorted(found)],
            self._seen[slot] - seen - len(found),
        )


def forget_unfollowed(maps: maps_.Maps) -> None:
    """Give back the memory of the rings that nobody reads."""
    rings, now_s = maps.by_name['rings2'], time.monotonic()
    for key in list(rings):
        (until_s,) = _U32.unpack(maps.by_name['followed2'].get(key) or b'')
        if until_s < now_s:
            rings.discard(key)


def _event(found: layout.Event) -> Event:
    return Event(
        layout.Verdict(found.verdict),
        layout.Direction(found.direction),
        bytes(found.frame)[: found.length],
        found.length,
        found.flow,
        bool(found.is_whole),
        found.rule,
    )
