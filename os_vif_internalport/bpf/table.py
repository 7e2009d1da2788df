# SPDX-License-Identifier: Apache-2.0
"""The ports' tables of connections."""

from __future__ import annotations

from collections.abc import Iterator
import ctypes
import secrets
import struct

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import programs as programs_

_INDEX = struct.Struct('=I')


class Table:
    def __init__(self, programs: programs_.Programs, per_port: int) -> None:
        self._maps, self._per_port = programs.maps, per_port

    def open(self, slot: int) -> None:
        port = self._maps.port(slot)
        if not port.bucket_mask:
            buckets = 1 << ((self._per_port - 1) // layout.PLACES).bit_length()
            size = ctypes.sizeof(layout.Bucket)
            table = libbpf.Map.inner_array('connections1', size, buckets)
            tables = self._maps.by_name['tables2']
            tables.put(_INDEX.pack(slot), _INDEX.pack(table.fd))
            port.seed, port.bucket_mask = secrets.randbits(64), buckets - 1
            self._maps.put_port(slot, port)

    def close(self, slot: int) -> None:
        self._maps.by_name['tables2'].discard(_INDEX.pack(slot))

    def sweep(self) -> None:
        """A new connection takes the entry of one that has expired."""


def entries(maps: maps_.Maps, slot: int) -> Iterator[layout.Connection]:
    """Yield every entry of a port's table, the expired ones too."""
    if table_id := maps.by_name['tables2'].get(_INDEX.pack(slot)):
        table = libbpf.Map.by_id(*_INDEX.unpack(table_id))
        for index in range(table.length):
            data = table.get(_INDEX.pack(index)) or b''
            bucket = layout.Bucket.from_buffer_copy(data)
            for place, tag in enumerate(bucket.tags[:]):
                if tag & 1:
                    yield bucket.places[place]
