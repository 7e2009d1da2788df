# SPDX-License-Identifier: Apache-2.0
"""Sees into the host's firewall, with ports under their whole ids."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import functools
from typing import TypeVar

from os_vif_internalport import exception
from os_vif_internalport import names
from os_vif_internalport.contract import insight
from os_vif_internalport.host import host as host_
from os_vif_internalport.wiring import survey

Row = TypeVar('Row', insight.Connection, 'insight.Drop | insight.Missed')


class Sight:
    def __init__(self, host: host_.Host, named: Sequence[str]) -> None:
        """Choose the ports that are named, or all if none is."""
        self.firewall = host.firewall.insight()
        self._read_view = functools.cache(host.firewall.read)
        #: Those that the firewall takes for ports with devices of their own.
        self._subports: dict[str, survey.Subport] = {}
        held = {names.short_id(id_): id_ for id_ in self.firewall.port_ids()}
        wanted = [survey.bare(each) for each in named]
        chosen = sorted({*map(names.short_id, wanted)} or held)
        whole = {each: held[each] for each in chosen if each in held}
        if any(short_id == id_ for short_id, id_ in whole.items()):
            for now in survey.with_subports(host):
                short_id = names.short_id(survey.id_of(now))
                if whole.get(short_id) == short_id:
                    whole[short_id] = survey.id_of(now)
                    if isinstance(now, survey.Subport):
                        self._subports[short_id] = now
        if unknown := {*wanted} - {*whole, *whole.values()}:
            raise exception.Error(
                f'the firewall has no port {", ".join(sorted(unknown))}: '
                '"internalport status" lists the ports, and what they lack'
            )
        #: Their whole ids, by the firewall's names for them.
        self.ports = {held[short_id]: id_ for short_id, id_ in whole.items()}

    def rules_aside(self, name: str) -> str | None:
        if now := self._subports.get(name):
            parent = now.parent.port.in_firewall
            found = self._read_view().judge_subport(parent, now.wired)
            if not found.is_filtered:
                return f'may pass more than these allow: {found.reason}'
        return self.firewall.rules_aside(name)

    def renamed(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            port = self.ports[row.port]
            yield row if port == row.port else row._replace(port=port)
