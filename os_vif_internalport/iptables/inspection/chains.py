# SPDX-License-Identifier: Apache-2.0
"""Reads a port's chains back: what they allow, and what they have dropped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from os_vif_internalport import names
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import query
from os_vif_internalport.iptables.audit import duties
from os_vif_internalport.iptables.audit import packet
from os_vif_internalport.iptables.audit import ranges
from os_vif_internalport.iptables.audit import rules
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.iptables.audit import trace
from os_vif_internalport.iptables.audit import wording

Field = packet.Field

#: The other party's address, and the guest's.
_ENDS = {
    query.Direction.INGRESS: (Field.SOURCE, Field.DESTINATION),
    query.Direction.EGRESS: (Field.DESTINATION, Field.SOURCE),
}
_CAUSES = ('no_rule', 'spoofed', 'server', 'invalid', 'other')


class Allowed(NamedTuple):
    rules: list[insight.Rule]
    #: Those that a Rule cannot express, as iptables lists them.
    others: list[str]


def allowed(family: snapshot.Family, port: names.Port) -> Allowed:
    """Leave out what Neutron allows every port: DHCP, ICMPv6 and replies."""
    found = Allowed([], [])
    for direction in query.Direction:
        if own := family.chains(port).own(direction):
            for rule in family.duties.of_groups(own):
                if plain := _plain(rule, direction, family.version):
                    found.rules.append(plain)
                else:
                    hop = trace.Hop(own, rule)
                    found.others.append(wording.command(family, hop))
    return found


def drops(
    families: Sequence[snapshot.Family], port: names.Port
) -> dict[str, int]:
    found = dict.fromkeys(_CAUSES, 0)
    for family in families:
        chains = family.chains(port)
        for chain in (chains.sources, *map(chains.own, query.Direction)):
            for rule, count in zip(chain.rules, chain.counts) if chain else ():
                if rule.target.endswith(duties.FALLBACK):
                    found['no_rule'] += count
                elif rule.target in rules.DROPPING:
                    is_forged = chain is chains.sources
                    cause = 'spoofed' if is_forged else _cause(family, rule)
                    found[cause] += count
    return found


def _cause(family: snapshot.Family, dropping: rules.Rule) -> str:
    if dropping.values(Field.STATE) == ranges.of(packet.State.INVALID):
        return 'invalid'
    return 'server' if family.duties.is_for_servers(dropping) else 'other'


def _plain(
    rule: rules.Rule, direction: query.Direction, version: int
) -> insight.Rule | None:
    """Return None unless it says all that the rule does."""
    remote, local = _ENDS[direction]
    tests = [test for test in rule.tests if test.values != ranges.EVERYTHING]
    spans: dict[Field, tuple[int, int]] = {
        field: values[0]
        for field, values in tests
        if field not in (Field.SOURCE_MAC, Field.STATE)
        and len(values) == 1
        and not ranges.is_negation(values)
    }
    groups = [
        group_id
        for test in rule.set_tests[:1]
        if test.field is remote
        and not test.is_negated
        and (group_id := wording.group_id(test))
    ]
    is_whole = len(spans) + len(groups) == len(tests) + len(rule.set_tests)
    if rule.unknown or rule.devices or not is_whole:
        return None
    networks = {
        field: packet.network(spans[field], version)
        for field in (remote, local)
        if field in spans
    }
    return insight.Rule(
        direction,
        version,
        protocol=spans[Field.PROTOCOL][0] if Field.PROTOCOL in spans else None,
        ports=spans.get(Field.DESTINATION_PORT) or spans.get(Field.ICMP),
        source_ports=spans.get(Field.SOURCE_PORT),
        remote=networks.get(remote),
        remote_group_id=groups[0] if groups else None,
        local=networks.get(local),
    )
