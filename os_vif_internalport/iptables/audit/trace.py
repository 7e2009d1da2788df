# SPDX-License-Identifier: Apache-2.0
"""Follows one packet through a table, as the kernel does."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from os_vif_internalport.contract import query
from os_vif_internalport.iptables.audit import packet as packet_
from os_vif_internalport.iptables.audit import ranges
from os_vif_internalport.iptables.audit import rules
from os_vif_internalport.iptables.audit import tables


class Hop(NamedTuple):
    chain: tables.Chain
    #: The rule that matched. None if the packet ran off the chain's end.
    rule: rules.Rule | None


@dataclasses.dataclass(frozen=True)
class Trace:
    fate: query.Fate
    #: The last one decided, or is the rule that was not understood.
    hops: tuple[Hop, ...]


def follow(
    table: tables.Table,
    chain: str,
    route: packet_.Route,
    packet: packet_.Packet,
    ipsets: tables.Ipsets,
) -> Trace:
    """What returns from a chain that has no policy counts as passed."""
    hops: list[Hop] = []

    def walk(here: tables.Chain) -> query.Fate | None:
        for rule in here.rules_for(route):
            matches = _matches(rule, packet, ipsets)
            if matches is False:
                continue
            if matches is None and is_idle(table, rule, route):
                continue
            hops.append(Hop(here, rule))
            if matches is None:
                return query.Fate.UNKNOWN
            if rule.target in table.chains:
                fate = walk(table.chains[rule.target])
                if fate or rule.is_goto:
                    return fate
            elif rule.target == 'RETURN':
                return None
            elif rule.target not in rules.PASSIVE:
                return _fate(rule.target)
        hops.append(Hop(here, None))
        return None

    start = table.chains[chain]
    fate = walk(start)
    if fate is None and hops[-1] != Hop(start, None):
        hops.append(Hop(start, None))
    return Trace(fate or _fate(start.policy or 'ACCEPT'), tuple(hops))


def is_idle(
    table: tables.Table, rule: rules.Rule, route: packet_.Route
) -> bool:
    """Whether a packet's fate is the same if the rule matches as if not."""
    if rule.target in table.chains:
        return not rule.is_goto and table.ignores(rule.target, route)
    return rule.target in rules.PASSIVE


def _matches(
    rule: rules.Rule, packet: packet_.Packet, ipsets: tables.Ipsets
) -> bool | None:
    tests = ipsets.tests(rule) if rule.set_tests else rule.tests
    for field, values in rule.tests if tests is None else tests:
        if not ranges.holds(values, packet[field]):
            return False
    return None if tests is None or rule.unknown else True


def _fate(target: str) -> query.Fate:
    if target == 'ACCEPT':
        return query.Fate.PASSED
    return (
        query.Fate.DROPPED if target in rules.DROPPING else query.Fate.UNKNOWN
    )
