# SPDX-License-Identifier: Apache-2.0
"""Loads the programs of src/firewall.c, and of src/bypass."""

from __future__ import annotations

import ctypes
import errno
import pathlib

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import maps as maps_

OBJECT = pathlib.Path(__file__).with_name('firewall.o')
BYPASS_OBJECT = OBJECT.with_name('bypass.o')

_ETHERNET_HEADER = bytes(14)
_TRIES = 1000


class Programs:
    """Over the maps of an earlier load, they carry on where that one was."""

    def __init__(
        self, earlier: maps_.Maps | None = None, connections: int | None = None
    ) -> None:
        """New maps get room for at least so many connections."""
        self.by_name = libbpf.load(
            OBJECT,
            earlier.by_name if earlier else {},
            dict.fromkeys(('connections2', 'pairs2'), connections or 0),
        )
        self.maps = maps_.Maps(self.by_name['ask'])

    def add_bypass(self) -> dict[str, libbpf.Map]:
        """Two of its programs replace their namesakes. Return its new maps."""
        self.by_name |= libbpf.load(BYPASS_OBJECT, self.maps.by_name, {})
        return self.by_name['tap_ingress'].maps()

    def adopt(self, adoption: ctypes.Structure) -> layout.Verdict:
        return layout.Verdict(self._run('adopt', bytes(adoption)))

    def end(self, adoption: ctypes.Structure) -> bool:
        """End a connection. Return whether it was there."""
        for _ in range(_TRIES):
            if (found := self._run('end', bytes(adoption))) >= 0:
                return bool(found)
        raise OSError(errno.EBUSY, 'a connection stays locked')

    def ask(self, question: ctypes.Structure) -> layout.Verdict:
        return layout.Verdict(self._run('ask', bytes(question)))

    def sweep(self, slot: int) -> bool:
        """Sweep some of a port's entries. Return whether more are due."""
        return bool(self._run('sweep', slot.to_bytes(4, 'little')))

    def _run(self, name: str, given: bytes) -> int:
        return self.by_name[name].run(_ETHERNET_HEADER + given)
