# SPDX-License-Identifier: Apache-2.0
"""The map by which a tagged frame finds its subport: see src/trunk.h."""

from __future__ import annotations

from collections.abc import Mapping
import struct
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_

#: That of the parent itself. It marks the port as a trunk's.
UNTAGGED = 0

_SLOT = struct.Struct('=I')


class Tag(NamedTuple):
    #: Its slot.
    parent: int
    vlan: int


class Vlans:
    def __init__(self, maps: maps_.Maps) -> None:
        self._map = maps.by_name['vlans2']
        #: What the kernel has.
        self.slots: dict[Tag, int] = {}
        for key in self._map:
            tag = Tag(*layout.VLAN_KEY.unpack(key))
            (self.slots[tag],) = _SLOT.unpack(self._map.get(key) or b'')

    def add(self, tag: Tag, slot: int) -> None:
        if self.slots.get(tag) != slot:
            self._map.put(layout.VLAN_KEY.pack(*tag), _SLOT.pack(slot))
            self.slots[tag] = slot

    def replace(self, wanted: Mapping[Tag, int]) -> None:
        """What is wrong goes first, so that it never holds both."""
        for tag, slot in [*self.slots.items()]:
            if wanted.get(tag) != slot:
                self._remove(tag)
        for tag, slot in wanted.items():
            self.add(tag, slot)

    def forget(self, gone: int) -> None:
        """Call this before a slot is freed, as it will be another port's."""
        for tag, slot in [*self.slots.items()]:
            if gone in (tag.parent, slot):
                self._remove(tag)

    def _remove(self, tag: Tag) -> None:
        self._map.discard(layout.VLAN_KEY.pack(*tag))
        del self.slots[tag]
