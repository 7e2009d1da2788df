# SPDX-License-Identifier: Apache-2.0
"""Turns a security group's rules into lookups, in a size that grows with them.

Each rule's range of ports is cut into at most 30 prefixes, called services.
Two services are either apart, or one lies within the other. A packet finds the
narrowest that fits in one lookup, and then tries that one's clauses and those
of each wider one. One clause stands for all networks of a service's rules, and
one for each of their remote groups. No clause holds a group's members.

A fragment may have no ports. It is looked up at port 0, and each rule that
does not reach that is entered again, without its ports.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf.policy import rules as rules_

_PORT_BITS = 16
#: The ``port_bits`` of the service that is any protocol.
ANY_PROTOCOL = -8


class Service(NamedTuple):
    """In this order of fields, a service sorts before those within it."""

    direction: int
    version: int
    protocol: int
    first_port: int
    port_bits: int

    def holds(self, other: Service) -> bool:
        if self.port_bits == ANY_PROTOCOL:
            return self[:2] == other[:2]
        shift = _PORT_BITS - self.port_bits
        return (
            self[:3] == other[:3]
            and self.first_port >> shift == other.first_port >> shift
        )


class Condition(NamedTuple):
    #: A remote group's id, or else whether the clause has networks.
    remote: str | bool
    local: rules_.Network | None
    source_ports: tuple[int, int]


class Clause(NamedTuple):
    condition: Condition
    #: The index of its first rule.
    rule: int
    #: With the index of each one's rule.
    networks: dict[rules_.Network, int]
    #: Counted from 1, or 0 after the last.
    next: int


@dataclasses.dataclass
class Policy:
    #: With the number of each one's first clause.
    services: dict[Service, int] = dataclasses.field(default_factory=dict)
    clauses: list[Clause] = dataclasses.field(default_factory=list)
    #: The most clauses that one packet can meet.
    lookups: int = 0


def compile_rules(rules: Sequence[rules_.Rule]) -> Policy:
    own = _clauses_by_service(rules)
    policy = Policy()
    # The services round the present one, and what their clauses cover.
    wider: list[tuple[Service, list[Condition]]] = []
    covered: set[Condition] = set()
    for service in sorted(own):
        while wider and not wider[-1][0].holds(service):
            covered.difference_update(wider.pop()[1])
        first = policy.services[wider[-1][0]] if wider else 0
        fresh = [each for each in own[service] if each not in covered]
        for condition in fresh:
            policy.clauses.append(own[service][condition]._replace(next=first))
            first = len(policy.clauses)
        policy.services[service] = first
        wider.append((service, fresh))
        covered.update(each for each in fresh if each.remote is not True)
        chain = sum(len(conditions) for _, conditions in wider)
        if service.direction < layout.PORTLESS:
            policy.lookups = max(policy.lookups, chain)
    return policy


def _clauses_by_service(
    rules: Sequence[rules_.Rule],
) -> dict[Service, dict[Condition, Clause]]:
    found: dict[Service, dict[Condition, Clause]]
    found = collections.defaultdict(dict)
    for index, rule in enumerate(rules):
        remote = rule.remote
        kind = remote if isinstance(remote, str) else remote is not None
        condition = Condition(kind, rule.local, rule.source_ports)
        for service in (*_services(rule), *_portless(rule)):
            clause = found[service].setdefault(
                condition, Clause(condition, index, {}, 0)
            )
            if isinstance(remote, rules_.Network):
                clause.networks.setdefault(remote, index)
    return found


def _portless(rule: rules_.Rule) -> Iterator[Service]:
    # Only DHCP's rules have source ports. They would let in anyone's UDP.
    if rule.ports[0] and rule.source_ports == rules_.ALL_PORTS:
        for service in _services(rule._replace(ports=rules_.ALL_PORTS)):
            yield service._replace(direction=rule.direction + layout.PORTLESS)


def _services(rule: rules_.Rule) -> Iterator[Service]:
    if not rule.protocol:
        yield Service(rule.direction, rule.version, 0, 0, ANY_PROTOCOL)
        return
    first, last = rule.ports
    while first <= last:
        # The largest aligned block that begins here, and fits.
        size = min(
            first & -first or 1 << _PORT_BITS,
            1 << (last - first + 1).bit_length() - 1,
        )
        bits = _PORT_BITS + 1 - size.bit_length()
        yield Service(rule.direction, rule.version, rule.protocol, first, bits)
        first += size
