# SPDX-License-Identifier: Apache-2.0
"""Clears the bypass for a moment at a time, while nothing needs each packet.

A clearance runs from before the look that it rests on. So a new limit holds
within that moment, however slow or dead the agent may be.
"""

from __future__ import annotations

from collections.abc import Mapping
import logging
import struct
import time
from typing import NamedTuple

from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import ports as ports_
from os_vif_internalport.bpf.bypass import card_hooks
from os_vif_internalport.bpf.bypass import cards
from os_vif_internalport.bpf.bypass import guests
from os_vif_internalport.bpf.bypass import layout
from os_vif_internalport.bpf.bypass import plan
from os_vif_internalport.bpf.bypass import reading
from os_vif_internalport.bpf.bypass import routers
from os_vif_internalport.bpf.bypass import switch
from os_vif_internalport.kernel import ipsec
from os_vif_internalport.kernel import tc

LOG = logging.getLogger(__name__)

# The lab makes it longer, as no agent stays on its hosts.
VALID_S = layout.PERIOD_NS / 1e9
INTERVAL_S = 0.03

_U32, _U64 = struct.Struct('=I'), struct.Struct('=Q')


class Settings(NamedTuple):
    #: "host" or "all".
    reach: str
    ovsdb_connection: str


class Watch:
    def __init__(self, ports: ports_.Ports, settings: Settings) -> None:
        """Load the programs. It is for the ports to attach two of them."""
        self._ports = ports
        self._switch = switch.Switch(settings.ovsdb_connection)
        self._guests = guests.Guests(ports)
        self._routers = routers.Routers()
        self._cards: cards.Cards | None = None
        self._ipsec: ipsec.Policies | None = None
        self._obstacle = None
        try:
            self.maps = ports.programs.add_bypass()
        except OSError as error:
            LOG.error('Nothing bypasses Open vSwitch: %s', error)
            self._obstacle = f'this kernel does not load it: {error.strerror}'
            self.maps = {}
        if self.maps and settings.reach == 'all':
            self._cards = cards.Cards(ports.programs.by_name)
            self._ipsec = ipsec.Policies()
        self._facts: switch.Facts | None = None
        self._found: object = None
        self._plan = plan.Plan()
        self._generation = self._lapsed_ns = self._counted_ns = 0
        self._is_stale = True

    def note_change(self) -> None:
        """Of any port of the firewall."""
        self._is_stale = True

    def step(self) -> None:
        start_ns = time.monotonic_ns()
        try:
            self._look()
        except BaseException:
            self._is_stale = True
            raise
        if self.maps:
            self._clear(start_ns + int(VALID_S * 1e9))

    def _clear(self, until_ns: int) -> None:
        now_ns = time.monotonic_ns()
        self._lapsed_ns += max(0, now_ns - (self._counted_ns or now_ns))
        self._counted_ns = max(now_ns, until_ns)
        given = layout.Clearance(
            until_ns, self._generation, self._lapsed_ns // 1_000_000
        )
        self.maps['clearance'].put(_U32.pack(0), bytes(given))

    def _look(self) -> None:
        is_stale, self._is_stale = self._is_stale, False
        is_stale |= self._guests.has_news()
        is_stale |= bool(self._cards and self._cards.has_news())
        facts = switch.Facts(self._obstacle)
        if self.maps:
            facts = self._switch.facts()
        is_new = facts != self._facts
        self._facts = facts
        findings = self._routers.findings(is_new)
        has_ipsec = bool(self._ipsec and self._ipsec.exist())
        if not (is_stale or is_new) and self._found == (findings, has_ipsec):
            return
        self._found = findings, has_ipsec
        qdiscs, ways_out = tc.qdiscs(), None
        # Until OVSDB answers, as at a start, cards keep their idle programs.
        if self._cards and facts.interfaces:
            ways_out = self._cards.hook(facts.interfaces, qdiscs, has_ipsec)
        ports = [*self._guests.read(qdiscs)]
        self._publish(plan.make(ports, facts, findings, ways_out))

    def _publish(self, new: plan.Plan) -> None:
        old = self._plan
        if self.maps:
            for name, key, value in (
                ('neighbours', _U64, _U32),
                ('tunnel_ports', _U32, _U32),
                ('guests', _U32, _U64),
                ('stations', _U64, _U32),
            ):
                have, want = getattr(old, name), getattr(new, name)
                _update(self.maps[name], have, want, key, value)
        # Even an equal plan may follow a card that has lost its programs.
        self._generation = self._generation % 0xFFFFFFFF + 1
        for slot in old.standings.keys() | new.standings.keys():
            if (text := new.standings.get(slot)) != old.standings.get(slot):
                reading.put_standing(self._ports.maps, slot, text)
        self._plan = new


def tidy(ports: ports_.Ports, settings: Settings | None) -> None:
    """Remove what the last agent's bypass has left, and this one's lacks."""
    if not settings or settings.reach != 'all':
        for index in card_hooks.hooked():
            card_hooks.detach(index)
    reading.clear_standings(ports.maps)


def _update(
    target: libbpf.Map,
    have: dict[int, int],
    want: Mapping[int, int],
    key: struct.Struct,
    value: struct.Struct,
) -> None:
    """``have`` stays true of the map, even if this fails."""
    for each in have.keys() - want.keys():
        target.discard(key.pack(each))
        del have[each]
    for each, number in want.items() - have.items():
        target.put(key.pack(each), value.pack(number))
        have[each] = number
