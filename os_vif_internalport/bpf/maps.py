# SPDX-License-Identifier: Apache-2.0
"""The programs' maps, as typed values. A port is known by its slot."""

from __future__ import annotations

from collections.abc import Iterator
import ctypes
import errno
import struct
import threading
import time
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf

_NAMES = {'host1', 'ports1', 'drops1', 'addresses1', 'services1', 'tables1'}
_INDEX = struct.Struct('=I')
_DROPS = struct.Struct(f'={len(layout.Verdict)}Q')


class Report(NamedTuple):
    tap: str
    mode: layout.Mode
    refused_rules: int
    drops: dict[layout.Verdict, int]


class Maps:
    def __init__(self, program: libbpf.Program) -> None:
        self.by_name = found = program.maps()
        if found.keys() != _NAMES:
            raise OSError(
                errno.EPROTO,
                f'the attached program has the maps {sorted(found)}, which '
                'this release does not know',
            )
        self.addresses, self.services = found['addresses1'], found['services1']
        self.slots = range(found['ports1'].length)
        self._host_lock = threading.Lock()

    def is_leased(self) -> bool:
        return bool(time.monotonic_ns() < self._host().lease_ns)

    def lease(self, seconds: float) -> None:
        with self._host_lock:
            host = self._host()
            host.lease_ns = time.monotonic_ns() + int(seconds * 1e9)
            self._put('host1', 0, bytes(host))

    def next_generation(self) -> None:
        """Have every connection face the rules again, at its next packet."""
        with self._host_lock:
            host = self._host()
            host.generation += 1
            self._put('host1', 0, bytes(host))

    def port(self, slot: int) -> layout.Port:
        return layout.Port.from_buffer_copy(self._get('ports1', slot))

    def ports(self) -> dict[str, int]:
        """Return the slots that are in use, by the stem of devices' names."""
        stems = ((self.port(slot).stem, slot) for slot in self.slots)
        return {stem.decode(): slot for stem, slot in stems if stem}

    def put_port(self, slot: int, port: layout.Port) -> None:
        self._put('ports1', slot, bytes(port))

    def clear_port(self, slot: int) -> None:
        self.put_port(slot, layout.Port())
        self._put('drops1', slot, bytes(_DROPS.size))
        self.by_name['tables1'].discard(_INDEX.pack(slot))

    def report(self, slot: int) -> Report:
        port = self.port(slot)
        counts = _DROPS.unpack(self._get('drops1', slot))
        return Report(
            f'tap{port.stem.decode()}',
            layout.Mode(port.mode),
            port.refused_rules,
            {cause: counts[cause] for cause in layout.Verdict if cause},
        )

    def add_table(self, slot: int, connections: int) -> int:
        """Give a port a table of at least that size. Return its mask."""
        mask = (1 << ((connections - 1) // layout.PLACES).bit_length()) - 1
        size = ctypes.sizeof(layout.Bucket)
        table = libbpf.Map.inner_array('connections1', size, mask + 1)
        self._put('tables1', slot, _INDEX.pack(table.fd))
        return mask

    def table(self, slot: int) -> Iterator[layout.Connection]:
        """Yield every entry of a port's table, the expired ones too."""
        if table_id := self.by_name['tables1'].get(_INDEX.pack(slot)):
            table = libbpf.Map.by_id(*_INDEX.unpack(table_id))
            for index in range(table.length):
                data = table.get(_INDEX.pack(index)) or b''
                bucket = layout.Bucket.from_buffer_copy(data)
                for place, tag in enumerate(bucket.tags[:]):
                    if tag & 1:
                        yield bucket.places[place]

    def _host(self) -> layout.Host:
        return layout.Host.from_buffer_copy(self._get('host1', 0))

    def _get(self, name: str, index: int) -> bytes:
        return self.by_name[name].get(_INDEX.pack(index)) or b''

    def _put(self, name: str, index: int, value: bytes) -> None:
        self.by_name[name].put(_INDEX.pack(index), value)
