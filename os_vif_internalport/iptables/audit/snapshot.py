# SPDX-License-Identifier: Apache-2.0
"""All that bears on what iptables does to a bridged packet, at one moment."""

from __future__ import annotations

from collections.abc import Mapping
import dataclasses
import functools

from os_vif_internalport import names
from os_vif_internalport.contract import query
from os_vif_internalport.iptables.audit import duties as duties_
from os_vif_internalport.iptables.audit import packet as packet_
from os_vif_internalport.iptables.audit import rules
from os_vif_internalport.iptables.audit import tables as tables_
from os_vif_internalport.iptables.audit import trace

PROGRAMS = {4: 'iptables', 6: 'ip6tables'}

_NO_FILTER = '*filter\n:FORWARD ACCEPT'


@dataclasses.dataclass(frozen=True)
class Tracking:
    """What the raw table tells connection tracking about a packet."""

    is_tracked: bool = True
    #: As the rule spells it.
    zone: str | None = None


@dataclasses.dataclass(frozen=True)
class Family:
    """The firewall for one IP version."""

    version: int
    tables: Mapping[str, tables_.Table]
    ipsets: tables_.Ipsets
    #: The bridge's sysctl. None without br_netfilter.
    sees_bridges: bool | None

    @property
    def program(self) -> str:
        return PROGRAMS[self.version]

    @property
    def sysctl(self) -> str:
        return f'net.bridge.bridge-nf-call-{self.program}'

    @functools.cached_property
    def filter(self) -> tables_.Table:
        return self.tables.get('filter') or tables_.read(_NO_FILTER)['filter']

    @functools.cached_property
    def prefix(self) -> str | None:
        return duties_.prefix(self.filter)

    @functools.cached_property
    def duties(self) -> duties_.Duties:
        return duties_.Duties(self.version)

    def chains(self, port: names.Port) -> duties_.Chains:
        return duties_.Chains(self.filter, self.prefix, port)

    def is_neutrons(self, chain: tables_.Chain) -> bool:
        return chain.name.startswith(f'{self.prefix}-')

    def follow(
        self,
        table: str,
        chain: str,
        route: packet_.Route,
        packet: packet_.Packet,
    ) -> trace.Trace:
        found = self.filter if table == 'filter' else self.tables.get(table)
        if found is None or chain not in found.chains:
            return trace.Trace(query.Fate.PASSED, ())
        if chain == 'PREROUTING':
            route = _before_bridging(route)
        return trace.follow(found, chain, route, packet, self.ipsets)

    def tracking(
        self, route: packet_.Route, packet: packet_.Packet
    ) -> Tracking:
        """The first rule that says anything counts."""
        for _, rule in self.follow('raw', 'PREROUTING', route, packet).hops:
            if rule and rule.target in ('CT', 'NOTRACK'):
                options = rule.target_options
                return Tracking(
                    is_tracked=rule.target == 'CT'
                    and '--notrack' not in options,
                    zone=dict(zip(options, options[1:])).get('--zone'),
                )
        return Tracking()


@functools.lru_cache(maxsize=1)
def _before_bridging(route: packet_.Route) -> packet_.Route:
    return packet_.Route(route.bridge, route.device_in, None)


def read(
    saved: Mapping[int, str],
    ipsets: str,
    sees_bridges: Mapping[int, bool | None],
) -> tuple[Family, ...]:
    """``saved`` has the output of iptables-save for each IP version."""
    # Most rules stand in both versions, and in many ports' chains.
    parse = functools.cache(rules.parse)
    sets = tables_.Ipsets(ipsets)
    return tuple(
        Family(version, tables_.read(text, parse), sets, sees_bridges[version])
        for version, text in sorted(saved.items())
    )
