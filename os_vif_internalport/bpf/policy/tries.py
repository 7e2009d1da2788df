# SPDX-License-Identifier: Apache-2.0
"""How policies and addresses are spelt in the tries of src/maps.h.

An id is a digest of what it stands for. So ports share what they have in
common, and a restarted agent finds its entries again.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import hashlib
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf.policy import compiler
from os_vif_internalport.bpf.policy import rules

LISTS, SERVICES, CLAUSES = 'lists2', 'services2', 'clauses2'
ADDRESSES, RULES, SOURCES = 'addresses2', 'rules2', 'sources2'
NAMES = (LISTS, SERVICES, CLAUSES, ADDRESSES, RULES, SOURCES)

_ANY_MAC = bytes(6)
_PRESENT = bytes(4)
# How many come before those, in a key.
_ADDRESS_BITS, _PORT_BITS = 8 * (8 + 6 + 2), 8 * (8 + 4)


class Stored(NamedTuple):
    """A rule, as the kernel has it."""

    id: int
    group_id: str
    rule: rules.Rule


class Entry(NamedTuple):
    trie: str
    key: bytes
    value: bytes


def digest(kind: str, items: Iterable[object]) -> int:
    text = '\n'.join([kind, *map(repr, items)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], 'big')


def remote_id(remote: rules.Remote) -> int:
    return digest('members', remote)


def group_tag(group_id: str) -> int:
    """Return the upper half of the ids of that group's rules."""
    return digest('group', [group_id]) >> 32 | 1 << 31


def member_key(owner: int, network: rules.Network) -> bytes:
    return _address_key(owner, _ANY_MAC, network)


def of_members(keys: Iterable[bytes]) -> Iterator[Entry]:
    return (Entry(ADDRESSES, key, _PRESENT) for key in keys)


def of_sources(owner: int, sources: Iterable[rules.Source]) -> Iterator[Entry]:
    for index, (mac, network) in enumerate(sorted(sources)):
        record = layout.Source(_network(network), network.version, tuple(mac))
        yield Entry(SOURCES, index_key(owner, index), bytes(record))
        yield from of_members(
            _address_key(owner, each, network) for each in (mac, _ANY_MAC)
        )


def of_list(owner: int, policies: Sequence[int], logged: int) -> list[Entry]:
    value = layout.PolicyList(tuple(policies), logged)
    return [Entry(LISTS, index_key(owner, 0), bytes(value))]


def of_policy(
    owner: int,
    group_id: str,
    given: Sequence[rules.Rule],
    policy: compiler.Policy,
) -> Iterator[Entry]:
    ids = _rule_ids(group_id, given)
    for index, rule in enumerate(given):
        record = _record(ids[index], group_id, rule)
        yield Entry(RULES, index_key(owner, index), record)
    for number, clause in enumerate(policy.clauses, start=1):
        value = _clause(owner, number, clause, given[clause.rule].version)
        value.rule = ids[clause.rule]
        yield Entry(CLAUSES, index_key(owner, number), bytes(value))
        subset = number.to_bytes(6, 'little')
        for network, index in clause.networks.items():
            key = _address_key(owner, subset, network)
            yield Entry(ADDRESSES, key, ids[index].to_bytes(8, 'little')[:4])
    for service, first in policy.services.items():
        key = layout.SERVICE_KEY.pack(
            _PORT_BITS + service.port_bits,
            owner,
            service.direction,
            service.version,
            service.protocol,
            service.first_port.to_bytes(2, 'big'),
        )
        yield Entry(SERVICES, key, first.to_bytes(4, 'little'))


def policies_in(maps: maps_.Maps, list_id: int) -> list[int]:
    value = maps.by_name[LISTS].get(index_key(list_id, 0))
    ids = layout.PolicyList.from_buffer_copy(value).ids[:] if value else []
    return [each for each in ids if each]


def owners_named_by(maps: maps_.Maps, policy: int) -> set[int]:
    """Return the ids of the addresses in which its clauses look."""
    values = _values(maps, CLAUSES, policy, 1)
    return {layout.Clause.from_buffer_copy(v).owner for v in values} - {0}


def rules_of(maps: maps_.Maps, policy: int) -> Iterator[Stored]:
    for value in _values(maps, RULES, policy, 0):
        found = layout.Rule.from_buffer_copy(value)
        remote, local = (
            _read_network(found.version, each) if each.is_given else None
            for each in (found.remote, found.local)
        )
        rule = rules.Rule(
            layout.Direction(found.direction),
            found.version,
            found.protocol or None,
            tuple(found.ports),
            tuple(found.source_ports),
            found.remote_group.decode() or remote,
            local,
        )
        yield Stored(found.id, found.group.decode(), rule)


def sources_of(maps: maps_.Maps, port: layout.Port) -> Iterator[rules.Source]:
    for value in _values(maps, SOURCES, port.sources, 0):
        found = layout.Source.from_buffer_copy(value)
        network = _read_network(found.version, found.network)
        yield rules.Source(bytes(found.mac), network)


def addresses(maps: maps_.Maps) -> Iterator[tuple[int, rules.Network]]:
    """Yield all of the host's, with their owners."""
    for key in maps.by_name[ADDRESSES]:
        bits, owner, _, version, address = layout.ADDRESS_KEY.unpack(key)
        yield owner, rules.Network(version, address, bits - _ADDRESS_BITS)


def services(maps: maps_.Maps) -> Iterator[tuple[int, compiler.Service]]:
    """Yield all of the host's, with their policies."""
    for key in maps.by_name[SERVICES]:
        bits, policy, *kind, port = layout.SERVICE_KEY.unpack(key)
        first = int.from_bytes(port, 'big')
        yield policy, compiler.Service._make((*kind, first, bits - _PORT_BITS))


def _read_network(version: int, found: layout.Network) -> rules.Network:
    return rules.Network(version, bytes(found.address), found.length)


def _values(
    maps: maps_.Maps, trie: str, owner: int, index: int
) -> Iterator[bytes]:
    while value := maps.by_name[trie].get(index_key(owner, index)):
        yield value
        index += 1


def _clause(
    policy: int, number: int, clause: compiler.Clause, version: int
) -> layout.Clause:
    remote, local, source_ports = clause.condition
    value = layout.Clause(next=clause.next)
    value.first_source_port, value.last_source_port = source_ports
    if isinstance(remote, str):
        value.owner = remote_id(rules.Remote(remote, version))
    elif remote:
        value.owner, value.subset = policy, number
    if local:
        mask = (1 << 128) - (1 << 128 - local.length)
        value.local[:] = local.address
        value.local_mask[:] = mask.to_bytes(16, 'big')
    return value


def _rule_ids(group_id: str, given: Sequence[rules.Rule]) -> list[int]:
    tag = group_tag(group_id) << 32
    ids: dict[int, None] = {}
    for rule in given:
        number = digest('rule', rule) >> 33
        while (found := tag | number << 1 & 0xFFFFFFFF) in ids:
            number += 1
        ids[found] = None
    return list(ids)


def _record(rule_id: int, group_id: str, rule: rules.Rule) -> bytes:
    record = layout.Rule(
        id=rule_id,
        remote=_network(rule.remote),
        local=_network(rule.local),
        group=group_id.encode()[:40],
        ports=rule.ports,
        source_ports=rule.source_ports,
        direction=rule.direction,
        version=rule.version,
        protocol=rule.protocol or 0,
    )
    if isinstance(rule.remote, str):
        record.remote_group = rule.remote.encode()[:40]
    return bytes(record)


def _network(given: rules.Network | str | None) -> layout.Network:
    if not isinstance(given, rules.Network):
        return layout.Network()
    return layout.Network(tuple(given.address), given.length, True)


def index_key(owner: int, index: int) -> bytes:
    return layout.INDEX_KEY.pack(8 * (8 + 4), owner, index)


def _address_key(owner: int, subset: bytes, network: rules.Network) -> bytes:
    bits = _ADDRESS_BITS + network.length
    return layout.ADDRESS_KEY.pack(bits, owner, subset, *network[:2])
