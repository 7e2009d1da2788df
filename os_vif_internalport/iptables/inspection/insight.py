# SPDX-License-Identifier: Apache-2.0
"""What iptables and conntrack show of a port. None of it adds a rule."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import re

from os_vif_internalport import exception
from os_vif_internalport import names
from os_vif_internalport.contract import insight
from os_vif_internalport.iptables.audit import auditor
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.iptables.inspection import chains
from os_vif_internalport.iptables.inspection import zones

# The index also names the starts of names, with a "+".
_TAP = re.compile(r'--physdev-in tap([^\s+]+) --physdev-is-bridged')


class Iptables(insight.Insight):
    """Its rules and their counters are those of one snapshot."""

    rules_lack = (
        'iptables does not know the security group of a rule, or count its '
        "connections, and has only the start of a remote group's id."
    )
    connections_lack = (
        'conntrack does not know the age of a connection, or what allowed it. '
        'It takes a deleted one up again if a rule allows its next packet, '
        "as the default egress rule does the guest's."
    )
    drops_lack = (
        'iptables counts from when the agent last wrote the rule that drops, '
        'and counts nothing for a port without rules or a full table.'
    )

    def __init__(self, families: Sequence[snapshot.Family]) -> None:
        self._families = families

    def port_ids(self) -> list[str]:
        texts = (
            text
            for family in self._families
            for chain in family.filter.chains.values()
            if family.is_neutrons(chain)
            for text in chain.texts
        )
        return sorted({*_TAP.findall('\n'.join(texts))})

    def rules(self, port: str) -> list[insight.Rule]:
        return [
            rule
            for family in self._families
            for rule in chains.allowed(family, _devices(port)).rules
        ]

    def rules_aside(self, port: str) -> str | None:
        devices = _devices(port)
        found = auditor.Iptables(self._families).judge(devices)
        if not found.is_filtered:
            return f'may pass more than these allow: {found.reason}'
        if not found.has_rules:
            return 'is closed: see "internalport status"'
        if not any(each.chains(devices).exist for each in self._families):
            return 'has no port security, and passes everything'
        others = [
            command
            for family in self._families
            for command in chains.allowed(family, devices).others
        ]
        if others:
            return f'has rules that no group could have, such as "{others[0]}"'
        return None

    def connections(
        self, ports: Sequence[str], selection: insight.Selection
    ) -> Iterator[insight.Connection]:
        return self._zones(ports).connections(selection)

    def end_connections(
        self, ports: Sequence[str], selection: insight.Selection
    ) -> Iterator[insight.Connection]:
        return self._zones(ports).end_connections(selection)

    def drops(self, port: str) -> dict[str, int]:
        return chains.drops(self._families, _devices(port))

    def follow_drops(
        self, ports: Sequence[str]
    ) -> Iterator[insight.Drop | insight.Missed]:
        raise exception.HostError(
            'iptables cannot show drops as they happen without a rule that '
            'logs them. Leave out --follow for their counts, or ask '
            '"internalport explain" about a packet'
        )

    def _zones(self, ports: Sequence[str]) -> zones.Zones:
        return zones.Zones(self._families, {p: _devices(p) for p in ports})


def _devices(port: str) -> names.Port:
    return names.Port.of_short_id(names.short_id(port))
