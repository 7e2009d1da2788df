# SPDX-License-Identifier: Apache-2.0
"""The programs' maps, as typed values. A port is known by its slot."""

from __future__ import annotations

import errno
import struct
import time
from typing import NamedTuple

from os_vif_internalport import names
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf

_INDEX = struct.Struct('=I')
_DROPS = struct.Struct(f'={len(layout.Verdict)}Q')


class Report(NamedTuple):
    tap: str
    mode: layout.Mode
    refused_rules: int
    drops: dict[layout.Verdict, int]
    port_id: str
    slot: int


class Maps:
    def __init__(self, program: libbpf.Program) -> None:
        self.by_name = found = program.maps()
        if 'ports2' not in found:
            raise OSError(
                errno.EPROTO,
                f'the attached program has the maps {sorted(found)}, which '
                "are another release's. After an upgrade, restart the agent",
            )
        self.slots = range(found['ports2'].length)

    def beat(self, seconds: float) -> None:
        until_ns = time.monotonic_ns() + int(seconds * 1e9)
        self._put('host2', 0, bytes(layout.Host(until_ns)))

    def port(self, slot: int) -> layout.Port:
        return layout.Port.from_buffer_copy(self._get('ports2', slot))

    def ports(self) -> dict[str, int]:
        """Return the slots that are in use, by their ports' short ids."""
        return {names.short_id(id_): slot for id_, slot in self.ids().items()}

    def ids(self) -> dict[str, int]:
        """Return the slots that are in use, by their ports' whole ids."""
        found = b''.join(self.by_name['ports2'].values(len(self.slots)))
        ports = (layout.Port * len(self.slots)).from_buffer_copy(found)
        return {p.id.decode(): slot for slot, p in enumerate(ports) if p.id}

    def put_port(self, slot: int, port: layout.Port) -> None:
        self._put('ports2', slot, bytes(port))

    def clear_port(self, slot: int) -> None:
        self.put_port(slot, layout.Port())
        self._put('drops2', slot, bytes(_DROPS.size))
        for kind in layout.EventKind:
            self.by_name['rings2'].discard(_INDEX.pack(ring_of(slot, kind)))

    def drops(self, slot: int) -> tuple[int, ...]:
        """Return a count for each verdict."""
        return _DROPS.unpack(self._get('drops2', slot))

    def report(self, slot: int) -> Report:
        port, counts = self.port(slot), self.drops(slot)
        return Report(
            f'tap{names.short_id(port.id.decode())}',
            layout.Mode(port.mode),
            port.refused_rules,
            {cause: counts[cause] for cause in layout.Verdict if cause},
            port.id.decode(),
            slot,
        )

    def _get(self, name: str, index: int) -> bytes:
        return self.by_name[name].get(_INDEX.pack(index)) or b''

    def _put(self, name: str, index: int, value: bytes) -> None:
        self.by_name[name].put(_INDEX.pack(index), value)


def ring_of(slot: int, kind: layout.EventKind) -> int:
    return slot * len(layout.EventKind) + kind
