# SPDX-License-Identifier: Apache-2.0
"""How many connections each rule has let in, at each port."""

from __future__ import annotations

import collections

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf.policy import tries

_BITS = 8 * (8 + 8)


class Uses:
    def __init__(self, maps: maps_.Maps) -> None:
        self._maps, self._counts = maps, maps.by_name['uses2']
        #: Each port's list of policies, when its counts were last tidied.
        self._tidied: dict[int, int] = {}

    def count(self, port: layout.Port, rule_id: int) -> int:
        key = layout.USE_KEY.pack(_BITS, port.name, rule_id)
        return int.from_bytes(self._counts.get(key) or b'', 'little')

    def forget_rules_that_went(self) -> None:
        ports = map(self._maps.port, self._maps.ids().values())
        by_name = {port.name: port for port in ports}
        now = {name: port.policies for name, port in by_name.items()}
        if now == self._tidied:
            return
        counted = collections.defaultdict(set)
        for _, name, rule_id in map(layout.USE_KEY.unpack, self._counts):
            if name not in now or now[name] != self._tidied.get(name):
                counted[name].add(rule_id)
        for name, rule_ids in counted.items():
            port = by_name.get(name, layout.Port())
            kept = {each.id for each in tries.rules_in_force(self._maps, port)}
            for rule_id in rule_ids - kept:
                self._counts.discard(layout.USE_KEY.pack(_BITS, name, rule_id))
        self._tidied = now
