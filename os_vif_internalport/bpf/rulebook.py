# SPDX-License-Identifier: Apache-2.0
"""Keeps the two tries, of services and of addresses, as the ports need them.

An id is a digest of what it stands for. So ports share what they have in
common, a restarted agent finds its entries again, and a port moves to other
rules all at once. Only the sets that hold groups' members change in place.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
from collections.abc import Mapping
import hashlib
import ipaddress
import logging
import struct
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import rules

LOG = logging.getLogger(__name__)

# Each key begins with the length of its prefix, in bits, and an id.
_HEAD = struct.Struct('=IQ')
_ADDRESS = struct.Struct('=IQ6sH16s')
_SERVICE = struct.Struct('=IQBBxB2s2x')
_ANY_MAC = bytes(6)
_PRESENT = b'\1'


class Entry(NamedTuple):
    """Where a port's rules are."""

    policies: tuple[int, int] = (0, 0)
    sources: int = 0
    refused_rules: int = 0


class _Policy(NamedTuple):
    id: int
    sets: frozenset[int] = frozenset()


class _Trie:
    def __init__(self, trie: libbpf.Map) -> None:
        self._trie = trie
        self.keys: dict[int, set[bytes]] = collections.defaultdict(set)
        for key in trie:
            self.keys[_HEAD.unpack_from(key)[1]].add(key)

    def put(self, owner: int, key: bytes, value: bytes) -> None:
        self._trie.put(key, value)
        self.keys[owner].add(key)

    def add(self, owner: int, keys: set[bytes]) -> None:
        for key in keys - self.keys[owner]:
            self.put(owner, key, _PRESENT)

    def keep_only(self, owner: int, keys: set[bytes]) -> None:
        for key in self.keys[owner] - keys:
            self._trie.discard(key)
            self.keys[owner].remove(key)

    def keep_owners(self, owners: set[int]) -> None:
        for owner in self.keys.keys() - owners:
            self.keep_only(owner, set())
            del self.keys[owner]


class Rulebook:
    """A change goes: set_members, enter, shrink, the ports, grow, sweep.

    In that order, no moment allows more than the old rules or the new do.
    """

    def __init__(self, maps: maps_.Maps) -> None:
        self._addresses = _Trie(maps.addresses)
        self._services = _Trie(maps.services)
        self._members: dict[str, frozenset[rules.Network]] = {}
        self._policies: dict[frozenset[rules.Rule], _Policy] = {}
        self._sets: dict[rules.Addresses, int] = {}
        self._outdated: set[rules.Addresses] = set()

    def set_members(
        self, members: Mapping[str, frozenset[rules.Network]]
    ) -> None:
        changed = {g for g in members if members[g] != self._members.get(g)}
        self._members.update(members)
        if changed:
            self._outdated.update(s for s in self._sets if s.groups & changed)

    def enter(self, wanted: rules.Filter) -> Entry:
        lists = (wanted.group_rules, wanted.own_rules)
        shared, own = ids = [self._policy(each).id for each in lists]
        refused = sum(len(each) for each, id_ in zip(lists, ids) if not id_)
        sources = _digest('sources', wanted.sources)
        self._addresses.add(
            sources,
            {
                _address_key(sources, source.network, mac)
                for source in wanted.sources
                for mac in (source.mac, _ANY_MAC)
            },
        )
        return Entry((shared, own), sources, wanted.refused_rules + refused)

    def shrink(self) -> None:
        for each in self._outdated:
            self._addresses.keep_only(self._sets[each], self._keys(each))

    def grow(self) -> None:
        for each in self._outdated:
            self._addresses.add(self._sets[each], self._keys(each))
        self._outdated.clear()

    def sweep(self, in_use: Iterable[Entry]) -> None:
        entries = list(in_use)
        ids = {policy for entry in entries for policy in entry.policies}
        self._policies = {
            key: each for key, each in self._policies.items() if each.id in ids
        }
        sets = set().union(*(each.sets for each in self._policies.values()))
        self._sets = {
            key: id_ for key, id_ in self._sets.items() if id_ in sets
        }
        groups = set().union(*(each.groups for each in self._sets))
        self._members = {g: m for g, m in self._members.items() if g in groups}
        self._services.keep_owners(ids)
        self._addresses.keep_owners(sets | {each.sources for each in entries})

    def _policy(self, given: frozenset[rules.Rule]) -> _Policy:
        if not given:
            return _Policy(0)
        if given not in self._policies:
            try:
                self._policies[given] = self._write(given)
            except (rules.TooIntricateError, OSError) as error:
                # Or one tenant's rules would hold up all others' changes.
                LOG.error('%d rules allow nothing: %s', len(given), error)
                return _Policy(0)
        return self._policies[given]

    def _write(self, given: frozenset[rules.Rule]) -> _Policy:
        policy = _digest('policy', given)
        sets: set[int] = set()
        for service in rules.services(given):
            terms = (layout.Term * layout.MAX_TERMS)()
            for index, term in enumerate(service.terms):
                ids = (self._set(term.remote), self._set(term.local))
                terms[index] = layout.Term(*ids, *term.source_ports, True)
                sets.update(ids)
            key = _service_key(policy, service)
            self._services.put(policy, key, bytes(terms))
        return _Policy(policy, frozenset(sets))

    def _set(self, addresses: rules.Addresses) -> int:
        if addresses == rules.ANYONE:
            return 0
        if addresses not in self._sets:
            set_id = _set_id(addresses)
            if set_id in self._addresses.keys:
                # The last agent's rules may be using it.
                self._outdated.add(addresses)
            else:
                self._addresses.add(set_id, self._keys(addresses))
            self._sets[addresses] = set_id
        return self._sets[addresses]

    def _keys(self, addresses: rules.Addresses) -> set[bytes]:
        set_id = _set_id(addresses)
        members = (self._members.get(group, ()) for group in addresses.groups)
        networks = addresses.networks.union(*members)
        return {_address_key(set_id, each, _ANY_MAC) for each in networks}


def own_address(
    maps: maps_.Maps, slot: int, version: int
) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Return an address that a port may send from, or the unspecified one."""
    wanted = (maps.port(slot).sources, version)
    found = [
        (-bits, address)
        for bits, set_id, _, its_version, address in map(
            _ADDRESS.unpack, maps.addresses
        )
        if (set_id, its_version) == wanted
    ]
    _, address = min(found, default=(0, bytes(16)))
    return ipaddress.ip_address(address[: 4 if version == 4 else 16])


def _set_id(addresses: rules.Addresses) -> int:
    return _digest('set', [*addresses.networks, *addresses.groups])


def _digest(kind: str, items: Iterable[object]) -> int:
    text = '\n'.join([kind, *sorted(map(repr, items))])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], 'big')


def _address_key(set_id: int, network: rules.Network, mac: bytes) -> bytes:
    bits = 8 * (8 + 6 + 2) + network.length
    return _ADDRESS.pack(bits, set_id, mac, network.version, network.address)


def _service_key(policy: int, service: rules.Service) -> bytes:
    bits = 8 * (8 + 3) + (8 + service.port_bits if service.protocol else 0)
    return _SERVICE.pack(
        bits,
        policy,
        service.way,
        service.version,
        service.protocol or 0,
        service.first_port.to_bytes(2, 'big'),
    )
