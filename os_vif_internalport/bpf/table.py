# SPDX-License-Identifier: Apache-2.0
"""The connection table, and the structures of src/connection.h.

The programs add and delete its entries. The agent only sets each port's
limits, and runs the sweep for ports that open no connections.
"""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Mapping
import ctypes
import enum
import logging
import os
import secrets
import struct
import time

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import programs as programs_

LOG = logging.getLogger(__name__)

#: A million connections, and two minutes of closed ones at 4,000 a second.
PER_PORT = 1_500_000
MAX_CONNECTIONS = 1 << 21
SEEDS = 13
MAC_BITS = 48
MODEST_CONNECTIONS = 32768
RESERVED_PART = 4

_LEAST_PER_HOST = 1 << 19
# A connection takes about 345 bytes, so a full table has a twelfth.
_MEMORY_PER_CONNECTION = 4096
_SWEEP_CPU_S = 0.1
# A sweep gives up only on an entry that a packet holds at that moment.
_CLOSING_S = 60
_INDEX = struct.Struct('=I')

_U8, _U16 = ctypes.c_uint8, ctypes.c_uint16
_U32, _U64 = ctypes.c_uint32, ctypes.c_uint64


class Flag(enum.IntFlag):
    ORIGIN = 1
    REPLIED = 2
    ASSURED = 4
    ENDED = 128


class Entry(ctypes.Structure):
    """``struct connection``."""

    _fields_ = [
        ('flow', layout.Flow),
        ('owner', _U64),
        ('judged', _U32),
        ('expires_s', _U32),
        ('tcp', _U32 * 14),
        ('flags', _U8),
        ('state', _U8),
        ('repeats', _U16),
        ('lock', _U32),
        ('next', _U64),
        ('rule', _U64),
        ('born_s', _U32),
        ('unused', _U32),
    ]


#: What a listing needs of an entry. ctypes would take twice as long.
LISTED = struct.Struct('=16s16sHHBB10xII56xBB14xQI4x')


class Share(ctypes.Structure):
    """``struct table``."""

    _fields_ = [('seed', _U64 * SEEDS), ('per_port', _U32), ('per_host', _U32)]


class Usage(ctypes.Structure):
    _fields_ = [('queues', _U64 * 12), ('count', _U32), ('attended_s', _U32)]


class Total(ctypes.Structure):
    _fields_ = [('count', _U32), ('slots', _U32), ('cursor', _U32)]


class Adoption(ctypes.Structure):
    _fields_ = [
        ('flow', layout.Flow),
        ('slot', _U32),
        ('left_s', _U32),
        ('flags', _U32),
        ('state', _U32),
    ]


class Question(ctypes.Structure):
    _fields_ = [
        ('flow', layout.Flow),
        ('mac', _U8 * 8),
        ('slot', _U32),
        ('direction', _U32),
        ('source_port', _U32),
        ('destination_port', _U32),
    ]


class Table:
    def __init__(
        self,
        programs: programs_.Programs,
        per_port: int = PER_PORT,
        per_host: int | None = None,
    ) -> None:
        """By default, the host's limit follows its memory."""
        self._programs, self._maps = programs, programs.maps
        capacity = self._maps.by_name['connections2'].length
        if per_host and per_host > capacity:
            LOG.warning(
                'The table in use has room for %d connections. It grows to '
                '%d when the agent next starts without filtered ports, as '
                'after a reboot',
                capacity,
                per_host,
            )
        self._per_port = per_port
        self._per_host = min(per_host or default_per_host(), capacity)
        self._next_slot = 0

    def open(self, slot: int) -> None:
        """Let a port have connections. It keeps those that it has."""
        share = _share(self._maps, slot)
        if not share.per_port:
            self._empty(slot)
            # So that nothing of the slot's last port can ever be found.
            share.seed[:] = [secrets.randbits(64) for _ in range(SEEDS)]
        share.per_port, share.per_host = self._per_port, self._per_host
        self._put(slot, share)

    def close(self, slot: int) -> None:
        """Forget a port's connections."""
        share = _share(self._maps, slot)
        share.per_port = 0
        self._put(slot, share)
        self._empty(slot)

    def sweep(self) -> None:
        """Delete expired entries. What takes long waits for next time."""
        deadline = time.thread_time() + _SWEEP_CPU_S
        due = self._slots_in_use()
        due.sort(key=lambda slot: slot < self._next_slot)
        # In turns, so that a full port keeps no other waiting.
        while due:
            slot = due.pop(0)
            if self._programs.sweep(slot):
                due.append(slot)
            if time.thread_time() > deadline:
                self._next_slot = slot + 1
                return

    def fill(self, slot: int) -> tuple[int, int]:
        return fill(self._maps, slot)

    def _slots_in_use(self) -> list[int]:
        slots = total(self._maps).slots
        found = b''.join(self._maps.by_name['usage2'].values(slots))
        usages = (Usage * slots).from_buffer_copy(found)
        return [slot for slot, usage in enumerate(usages) if usage.count]

    def _empty(self, slot: int) -> None:
        deadline = time.monotonic() + _CLOSING_S
        while self._programs.sweep(slot) and time.monotonic() < deadline:
            pass

    def _put(self, slot: int, share: Share) -> None:
        self._maps.by_name['tables2'].put(_INDEX.pack(slot), bytes(share))


def default_per_host() -> int:
    memory = os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE')
    affordable = memory // _MEMORY_PER_CONNECTION
    return min(max(affordable, _LEAST_PER_HOST), MAX_CONNECTIONS)


def fill(maps: maps_.Maps, slot: int) -> tuple[int, int]:
    """Return how many entries a port has, and the most that it may."""
    count = Usage.from_buffer_copy(_get(maps, 'usage2', slot)).count
    return count, _share(maps, slot).per_port


def limits(maps: maps_.Maps, slot: int) -> tuple[int, int]:
    """Return a port's and the host's. The first is 0 for a free slot."""
    share = _share(maps, slot)
    return share.per_port, share.per_host


def total(maps: maps_.Maps) -> Total:
    return Total.from_buffer_copy(_get(maps, 'total2', 0))


def full_because(maps: maps_.Maps, slot: int) -> str | None:
    count, most = fill(maps, slot)
    if count >= most:
        return f'the port has {count} connections, which is its limit'
    per_host = _share(maps, slot).per_host
    if count >= MODEST_CONNECTIONS:
        per_host -= per_host // RESERVED_PART
    if total(maps).count >= per_host:
        return f'the host has {per_host} connections, which is its limit'
    return None


def revoked_by(port: layout.Port) -> int:
    """Return ``judged`` of an entry that its present rules have refused."""
    return int(port.generation << 1 | 1) & 0xFFFFFFFF


def entries(maps: maps_.Maps, slot: int) -> Iterator[Entry]:
    """Yield every entry of a port, the expired ones too."""
    found = packed_entries(maps, {slot: maps.port(slot).id})
    return (Entry.from_buffer_copy(entry) for _, entry in found)


def packed_entries(
    maps: maps_.Maps, port_ids: Mapping[int, bytes]
) -> Iterator[tuple[int, bytes]]:
    """Yield those of each slot, for as long as it has that port."""
    if not any(fill(maps, slot)[0] for slot in port_ids):
        return
    size = ctypes.sizeof(Entry)
    first = (Entry.owner.offset + MAC_BITS // 8) // 2
    for batch in maps.by_name['connections2'].values():
        owners = memoryview(batch).cast('H')[first :: size // 2]
        slots = {
            slot
            for slot in port_ids.keys() & owners
            if maps.port(slot).id == port_ids[slot]
        }
        for index, slot in enumerate(owners) if slots else ():
            if slot in slots:
                yield slot, batch[index * size : (index + 1) * size]


def _share(maps: maps_.Maps, slot: int) -> Share:
    return Share.from_buffer_copy(_get(maps, 'tables2', slot))


def _get(maps: maps_.Maps, name: str, index: int) -> bytes:
    return maps.by_name[name].get(_INDEX.pack(index)) or b''
