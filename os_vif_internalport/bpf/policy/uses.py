# SPDX-License-Identifier: Apache-2.0
"""How many connections each rule has let in, at each port."""

from __future__ import annotations

import collections
import functools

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
        now = {port.name: port.policies for port in ports}
        if now == self._tidied:
            return
        counted = collections.defaultdict(set)
        for _, name, rule_id in map(layout.USE_KEY.unpack, self._counts):
            if name not in now or now[name] != self._tidied.get(name):
                counted[name].add(rule_id)
        # Many ports have the same policies.
        ids_of = functools.cache(self._rule_ids)
        for name, rule_ids in counted.items():
            for policy in tries.policies_in(self._maps, now.get(name, 0)):
                rule_ids = rule_ids - ids_of(policy)
            for rule_id in rule_ids:
                self._counts.discard(layout.USE_KEY.pack(_BITS, name, rule_id))
        self._tidied = now

    def _rule_ids(self, policy: int) -> set[int]:
        return {each.id for each in tries.rules_of(self._maps, policy)}
