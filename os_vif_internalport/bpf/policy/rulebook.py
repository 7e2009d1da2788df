# SPDX-License-Identifier: Apache-2.0
"""Keeps the tries as the ports need them.

Policies, their lists and sources are written once under a new id, so a port
moves to other rules all at once. Only groups' members change in place.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
from collections.abc import Iterator
import logging
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import notices
from os_vif_internalport.bpf.policy import compiler
from os_vif_internalport.bpf.policy import rules
from os_vif_internalport.bpf.policy import tries

LOG = logging.getLogger(__name__)


class Ids(NamedTuple):
    """Where a port's rules are."""

    policies: int = 0
    sources: int = 0


class _Policy(NamedTuple):
    id: int
    lookups: int


class _Members:
    def __init__(self, remote: rules.Remote) -> None:
        self.id = tries.remote_id(remote)
        #: Counted, as Neutron can spell one network in several ways.
        self.keys: collections.Counter[bytes] = collections.Counter()
        self.is_too_large = False


class Rulebook:
    """A change goes: change_members, shrink, enter for each port, grow.

    In that order, no moment allows more than the old rules or the new do.
    """

    def __init__(self, maps: maps_.Maps, in_use: Iterable[Ids] = ()) -> None:
        self._tries = {name: maps.by_name[name] for name in tries.NAMES}
        #: The keys of each owner that is whole in the kernel, by trie.
        self._stored: dict[int, dict[str, set[bytes]]] = {}
        #: The policies and the members that each list leads to.
        self._needs: dict[int, set[int]] = {}
        self._policies: dict[rules.Group, _Policy] = {}
        self._members: dict[rules.Remote, _Members] = {}
        #: The keys that may have to come or go.
        self._touched: dict[_Members, set[bytes]] = {}
        self._unused: set[int] = set()

        for name, trie in self._tries.items():
            for key in trie:
                owner = layout.KEY_HEAD.unpack_from(key)[1]
                self._keys(owner)[name].add(key)
        in_use = set(in_use)
        lists = {
            each.policies: tries.policies_in(maps, each.policies)
            for each in in_use
        }
        named = {
            policy: tries.owners_named_by(maps, policy)
            for policy in set().union(*lists.values())
        }
        for list_id, policies in lists.items():
            theirs = (named[policy] for policy in policies)
            self._needs[list_id] = set(policies).union(*theirs)
        # The rest may have been half written, or half removed.
        for owner in self._stored.keys() - self._reached(in_use):
            self._remove(owner)
        #: What an earlier agent stored is compared, when it is first needed.
        self._inherited = set(self._stored)

    def change_members(self, change: rules.MemberChange) -> None:
        members = self._members.setdefault(
            change.remote, _Members(change.remote)
        )
        added, removed = (
            [tries.member_key(members.id, each) for each in networks]
            for networks in (change.added, change.removed)
        )
        touched = self._touched.setdefault(members, set())
        touched.update(added, removed)
        if change.is_whole:
            members.keys.clear()
            members.is_too_large = change.is_too_large
            if members.id in self._stored:
                touched |= self._stored[members.id][tries.ADDRESSES]
        members.keys.update(added)
        members.keys.subtract(removed)
        for key in {key for key in removed if members.keys[key] <= 0}:
            del members.keys[key]

    def expect(self, remotes: Iterable[rules.Remote]) -> None:
        """Take for empty those of which the agent has said nothing."""
        for remote in remotes:
            if remote not in self._members:
                self.change_members(rules.MemberChange(remote))

    def forget_members(self, remote: rules.Remote) -> None:
        """A port that the agent has left out keeps those that it has."""
        self._members.pop(remote, None)

    def weight(self, wanted: rules.Filter) -> int:
        """Return about how much it has that is not stored yet."""
        new = (each for each in wanted.groups if each not in self._policies)
        named = filter(None, map(self._members.get, wanted.remotes))
        return sum(len(each.rules) for each in new) + sum(
            len(each.keys) for each in named if each.id not in self._stored
        )

    def has_too_many_members(self, wanted: rules.Filter) -> bool:
        named = [*filter(None, map(self._members.get, wanted.remotes))]
        count = sum(len(each.keys) for each in named)
        return count > notices.MAX_MEMBERS or any(
            each.is_too_large for each in named
        )

    def enter(self, wanted: rules.Filter) -> Ids:
        """Store all that a port needs, or raise Refusal or OSError."""
        groups = [each for each in wanted.groups if each.rules]
        # The program stops at the first that allows a packet.
        groups.sort(key=lambda each: each.id not in wanted.logged_groups)
        logged = sum(each.id in wanted.logged_groups for each in groups)
        policies = [*map(self._policy, groups)]
        if sum(each.lookups for each in policies) > layout.MAX_LOOKUPS:
            raise notices.Refusal(notices.Notice.TOO_MANY_LOOKUPS)
        ids = [each.id for each in policies]
        needs = set(ids)
        for remote in wanted.remotes:
            members = self._members.get(remote) or _Members(remote)
            # shrink and grow compare those, each at its moment.
            self._inherited.discard(members.id)
            self._store(members.id, tries.of_members(members.keys))
            needs.add(members.id)
        found = Ids(
            tries.digest('list', [*ids, logged]),
            tries.digest('sources', sorted(wanted.sources)),
        )
        self._store(
            found.sources, tries.of_sources(found.sources, wanted.sources)
        )
        self._store(found.policies, tries.of_list(found.policies, ids, logged))
        self._needs[found.policies] = needs
        self._unused -= {*needs, *found}
        return found

    def shrink(self) -> set[int]:
        """Return the ids of the groups that have lost members."""
        shrunk = set()
        for members, touched, stored in self._outdated():
            for key in touched & stored:
                if key not in members.keys:
                    self._tries[tries.ADDRESSES].discard(key)
                    stored.remove(key)
                    shrunk.add(members.id)
        return shrunk

    def grow(self) -> tuple[set[int], set[int]]:
        """Return the ids of the groups that grew, and that found no room."""
        grown, failed = set(), set()
        for members, touched, stored in self._outdated():
            new = [key for key in touched - stored if key in members.keys]
            if new:
                grown.add(members.id)
            try:
                self._write(members.id, tries.of_members(new))
            except OSError as error:
                LOG.error("A group's members cannot be stored: %s", error)
                failed.add(members.id)
        self._touched.clear()
        return grown, failed

    def leads_to(self, ids: Ids, owners: set[int]) -> bool:
        return not owners.isdisjoint(self._needs.get(ids.policies, ()))

    def sweep(self, in_use: Iterable[Ids]) -> bool:
        """Remove what was unused last time too. Return whether more is due.

        A packet that is on its way may still be looking at a port's old rules.
        """
        reached = self._reached(in_use)
        for owner in self._unused - reached:
            self._remove(owner)
        self._unused = self._stored.keys() - reached
        self._policies = {
            group: policy
            for group, policy in self._policies.items()
            if policy.id in self._stored
        }
        return bool(self._unused)

    def _reached(self, in_use: Iterable[Ids]) -> set[int]:
        reached: set[int] = set()
        for ids in in_use:
            reached.update(ids, self._needs.get(ids.policies, ()))
        return reached

    def _outdated(self) -> Iterator[tuple[_Members, set[bytes], set[bytes]]]:
        for members, touched in self._touched.items():
            if members.id in self._stored:
                stored = self._stored[members.id][tries.ADDRESSES]
                yield members, touched, stored

    def _policy(self, group: rules.Group) -> _Policy:
        if group not in self._policies:
            given = sorted(group.rules, key=repr)
            compiled = compiler.compile_rules(given)
            policy = tries.digest('policy', [group.id, *given])
            if compiled.lookups <= layout.MAX_LOOKUPS:
                entries = tries.of_policy(policy, group.id, given, compiled)
                self._store(policy, entries)
            self._policies[group] = _Policy(policy, compiled.lookups)
        return self._policies[group]

    def _store(self, owner: int, entries: Iterable[tries.Entry]) -> None:
        if owner not in self._stored:
            self._write(owner, entries)
        elif owner in self._inherited:
            self._mend(owner, list(entries))
        self._inherited.discard(owner)

    def _mend(self, owner: int, entries: list[tries.Entry]) -> None:
        wanted = {(name, key) for name, key, _ in entries}
        stored = self._keys(owner)
        for name, keys in stored.items():
            for key in [key for key in keys if (name, key) not in wanted]:
                self._tries[name].discard(key)
                keys.remove(key)
        wrong = [
            each
            for each in entries
            if each.key not in stored[each.trie]
            or self._tries[each.trie].get(each.key) != each.value
        ]
        self._write(owner, wrong)

    def _write(self, owner: int, entries: Iterable[tries.Entry]) -> None:
        keys = self._keys(owner)
        try:
            for name, key, value in entries:
                self._tries[name].put(key, value)
                keys[name].add(key)
        except OSError:
            # It would be taken for whole, and holds memory that others need.
            self._remove(owner)
            raise

    def _keys(self, owner: int) -> dict[str, set[bytes]]:
        return self._stored.setdefault(owner, collections.defaultdict(set))

    def _remove(self, owner: int) -> None:
        self._needs.pop(owner, None)
        for name, keys in self._stored.pop(owner, {}).items():
            for key in keys:
                self._tries[name].discard(key)
