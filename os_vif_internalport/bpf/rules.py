# SPDX-License-Identifier: Apache-2.0
"""What a port may pass, and how its rules become lookups.

The rules of a way and an IP version are cut into services: ranges of one
protocol's ports to which the same rules apply. A packet finds its service in
one lookup, and that names the sets in which its addresses have to be. So its
cost does not grow with the number of rules.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
from collections.abc import Iterator
import dataclasses
import functools
import ipaddress
from typing import NamedTuple

from os_vif_internalport.bpf import layout

ALL_PORTS = (0, 0xFFFF)
# Of a port's addresses in all of its services: ranges that overlap repeat
# them. It keeps one tenant from filling the map that all share.
MAX_ADDRESSES = 100_000


class Network(NamedTuple):
    version: int
    #: Padded to 16 bytes.
    address: bytes
    length: int


@functools.lru_cache(maxsize=1 << 16)
def network(text: str) -> Network:
    parsed = ipaddress.ip_network(text, strict=False)
    address = parsed.network_address.packed.ljust(16, b'\0')
    return Network(parsed.version, address, parsed.prefixlen)


class Rule(NamedTuple):
    """It allows the packets that fit all of its fields. None fits any."""

    way: layout.Way
    version: int
    protocol: int | None = None
    #: For ICMP, 256 times the type, plus the code.
    ports: tuple[int, int] = ALL_PORTS
    source_ports: tuple[int, int] = ALL_PORTS
    #: The other party: a network, or the id of a group.
    remote: Network | str | None = None
    local: Network | None = None


class Source(NamedTuple):
    mac: bytes
    network: Network


@dataclasses.dataclass(frozen=True)
class Filter:
    mode: layout.Mode
    #: Two lists, so that ports of the same groups can share the first.
    group_rules: frozenset[Rule] = frozenset()
    own_rules: frozenset[Rule] = frozenset()
    #: An IP version of which there is none here is not checked.
    sources: frozenset[Source] = frozenset()
    #: How many more rules it has, which could not be expressed.
    refused_rules: int = 0


class Addresses(NamedTuple):
    """A set of addresses. With neither field, it holds all."""

    networks: frozenset[Network] = frozenset()
    groups: frozenset[str] = frozenset()


ANYONE = Addresses()


class Term(NamedTuple):
    remote: Addresses
    local: Addresses
    source_ports: tuple[int, int]


class Service(NamedTuple):
    """Of the services that fit a packet, the narrowest has all its terms."""

    way: layout.Way
    version: int
    protocol: int | None
    first_port: int
    port_bits: int
    terms: tuple[Term, ...]


class TooIntricateError(ValueError):
    pass


def services(rules: Iterable[Rule]) -> list[Service]:
    kinds = collections.defaultdict(list)
    for rule in rules:
        kinds[rule.way, rule.version, rule.protocol].append(rule)
    found: list[Service] = []
    addresses = 0
    for (way, version, protocol), own in kinds.items():
        general = kinds.get((way, version, None), []) if protocol else []
        for first, last, fitting in _stretches(own):
            terms = _terms([*fitting, *general])
            addresses += sum(len(term.remote.networks) for term in terms)
            if addresses > MAX_ADDRESSES:
                raise TooIntricateError(
                    f'their port ranges overlap so that they name over '
                    f'{MAX_ADDRESSES} addresses'
                )
            found += (
                Service(way, version, protocol, port, bits, terms)
                for port, bits in _prefixes(first, last)
            )
    return found


def _stretches(rules: list[Rule]) -> Iterator[tuple[int, int, set[Rule]]]:
    """Yield each range of ports that the same rules fit, with those."""
    edges = collections.defaultdict(set)
    for rule in rules:
        edges[rule.ports[0]].add(rule)
        edges[rule.ports[1] + 1].add(rule)
    fitting: set[Rule] = set()
    ports = sorted(edges)
    for first, beyond in zip(ports, ports[1:]):
        fitting = fitting ^ edges[first]
        if fitting:
            yield first, beyond - 1, fitting


def _prefixes(first: int, last: int) -> Iterator[tuple[int, int]]:
    """Cover a range of ports with prefixes, as if they were addresses."""
    ends = map(ipaddress.IPv4Address, (first, last))
    for prefix in ipaddress.summarize_address_range(*ends):
        yield int(prefix.network_address), prefix.prefixlen - 16


def _terms(rules: list[Rule]) -> tuple[Term, ...]:
    remotes = collections.defaultdict(set)
    for rule in rules:
        remotes[rule.local, rule.source_ports].add(rule.remote)
    locals_ = collections.defaultdict(set)
    for (local, source_ports), parties in remotes.items():
        for remote in _sets(parties):
            locals_[remote, source_ports].add(local)
    terms = tuple(
        Term(remote, local, source_ports)
        for (remote, source_ports), parties in locals_.items()
        for local in _sets(parties)
    )
    if len(terms) > layout.MAX_TERMS:
        raise TooIntricateError(
            'they give one port too many source ports or local addresses'
        )
    return terms


def _sets(parties: Iterable[Network | str | None]) -> list[Addresses]:
    """Networks and groups stay apart, so that many services share groups."""
    if None in parties:
        return [ANYONE]
    networks = frozenset(p for p in parties if isinstance(p, Network))
    groups = frozenset(p for p in parties if isinstance(p, str))
    both = (Addresses(networks=networks), Addresses(groups=groups))
    return [each for each in both if each != ANYONE]
