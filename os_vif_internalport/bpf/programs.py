# SPDX-License-Identifier: Apache-2.0
"""Loads the programs of src/firewall.c."""

from __future__ import annotations

import ctypes
import pathlib

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import maps as maps_

OBJECT = pathlib.Path(__file__).with_name('firewall.o')

_ETHERNET_HEADER = bytes(14)


class Programs:
    """Over the maps of an earlier load, they carry on where that one was."""

    def __init__(self, earlier: maps_.Maps | None = None) -> None:
        self.by_name = libbpf.load(OBJECT, earlier.by_name if earlier else {})
        self.maps = maps_.Maps(self.by_name['ask'])

    def adopt(self, adoption: layout.Adoption) -> layout.Verdict:
        return self._run('adopt', adoption)

    def ask(self, question: layout.Question) -> layout.Verdict:
        return self._run('ask', question)

    def _run(self, name: str, given: ctypes.Structure) -> layout.Verdict:
        frame = _ETHERNET_HEADER + bytes(given)
        return layout.Verdict(self.by_name[name].run(frame))
