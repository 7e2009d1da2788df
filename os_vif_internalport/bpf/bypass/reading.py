# SPDX-License-Identifier: Apache-2.0
"""What shows of the bypass in the maps. This takes root."""

from __future__ import annotations

from collections.abc import Iterator
import ctypes
import struct
import time

from os_vif_internalport import names
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout as firewall
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf.bypass import layout
from os_vif_internalport.bpf.policy import tries

#: A port's slot, and the bytes of a flow in its connection table.
Connection = tuple[int, bytes]

_TEXT_BYTES = 256
_INDEX = struct.Struct('=I')
# What was so this recently counts as so now.
_RECENT_NS = 2_000_000_000
_TAP = 0


def standings(maps: maps_.Maps | None = None) -> dict[str, str]:
    """Say whether each port bypasses, by short id. Empty if it is off."""
    maps = maps or maps_.Maps(next(hooks.programs()))
    if (texts := maps.by_name.get('standings2')) is None:
        return {}
    given = _clearance(maps)
    is_cleared = given and given.until_ns + _RECENT_NS > time.monotonic_ns()
    found = {}
    for port_id, slot in maps.ids().items():
        if text := (texts.get(_key(slot)) or b'').rstrip(b'\0'):
            if not (is_cleared or text.startswith(b'no')):
                text = b"no: Neutron's agent is not watching the host"
            found[names.short_id(port_id)] = text.decode(errors='replace')
    return found


def put_standing(maps: maps_.Maps, slot: int, text: str | None) -> None:
    if text is None:
        maps.by_name['standings2'].discard(_key(slot))
    else:
        value = text.encode()[:_TEXT_BYTES].ljust(_TEXT_BYTES, b'\0')
        maps.by_name['standings2'].put(_key(slot), value)


def clear_standings(maps: maps_.Maps) -> None:
    for key in [*maps.by_name['standings2']]:
        maps.by_name['standings2'].discard(key)


def connections(maps: maps_.Maps) -> set[Connection]:
    """Return those that have lately bypassed, in either direction."""
    found, since_ns = set(), time.monotonic_ns() - _RECENT_NS
    for route in _routes(maps):
        if (route.packets or route.was_taken) and route.until_ns > since_ns:
            slot, direction = divmod(route.origin, 2)
            found.add((slot, _flow(route.tuple, direction)))
            if route.door == _TAP:
                flow = _flow(route.tuple, firewall.Direction.TO_GUEST)
                found.add((route.out.device, flow))
    return found


def packets(maps: maps_.Maps) -> dict[int, int]:
    """Count, by slot, those that a port has sent so, or got so from a card."""
    if 'tallies' not in maps.by_name:
        return {}
    values = b''.join(maps.by_name['tallies'].values(layout.BYPASS_PORTS))
    tallies = (layout.Tally * layout.BYPASS_PORTS).from_buffer_copy(values)
    return {slot: each.packets for slot, each in enumerate(tallies)}


def lapsed_s(maps: maps_.Maps) -> float:
    """For so long, the agent has been too late to let anything bypass."""
    given = _clearance(maps)
    return given.lapsed_ms / 1000 if given else 0.0


def _routes(maps: maps_.Maps) -> Iterator[layout.Route]:
    routes = maps.by_name.get('routes')
    for some in routes.values() if routes else ():
        count = len(some) // ctypes.sizeof(layout.Route)
        yield from (layout.Route * count).from_buffer_copy(some)


def _flow(given: layout.Tuple, direction: int) -> bytes:
    size, both = (4 if given.version == 4 else 16), bytes(given.addresses)
    ends = [
        (both[i * size : (i + 1) * size].ljust(16, b'\0'), port)
        for i, port in enumerate(struct.unpack('!HH', bytes(given.ports)))
    ]
    (local, local_port), (remote, remote_port) = ends[:: 1 - 2 * direction]
    return bytes(
        firewall.Flow(
            tuple(local),
            tuple(remote),
            *(local_port, remote_port, given.protocol, given.version),
        )
    )


def _clearance(maps: maps_.Maps) -> layout.Clearance | None:
    found = maps.by_name.get('clearance')
    value = found.get(_INDEX.pack(0)) if found else None
    return layout.Clearance.from_buffer_copy(value) if value else None


def _key(slot: int) -> bytes:
    return tries.index_key(0, slot)
