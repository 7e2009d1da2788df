# SPDX-License-Identifier: Apache-2.0
"""Keeps what the agent has said, and finds what the daemon has yet to hear."""

from __future__ import annotations

from collections.abc import Hashable
from collections.abc import Iterable
from collections.abc import Mapping
import copy
import json
from typing import Any
from typing import Generic
from typing import TypeVar

from os_vif_internalport.bpf import notices

K = TypeVar('K', bound=Hashable)
V = TypeVar('V')

#: A group's id, and "IPv4" or "IPv6".
Remote = tuple[str, str]

_REMOTES = ('remote_group_id', 'remote_address_group_id')


class _Ledger(Generic[K, V]):
    def __init__(self) -> None:
        self.now: dict[K, V] = {}
        #: None where the daemon may have anything.
        self.sent: dict[K, V | None] = {}

    def set(self, key: K, value: V) -> None:
        # The agent says all again at each change, and mostly the same.
        if value != self.now.get(key):
            is_fixed = isinstance(value, frozenset)
            self.now[key] = value if is_fixed else copy.deepcopy(value)

    def changed(self) -> dict[K, V | None]:
        """None stands for one that is gone."""
        found: dict[K, V | None] = dict.fromkeys(self.sent.keys() - self.now)
        for key, value in self.now.items():
            if value is not self.sent.get(key):
                found[key] = value
        return found


class Changes:
    def __init__(self) -> None:
        self.ports: _Ledger[str, dict[str, Any]] = _Ledger()
        self.groups: _Ledger[str, list[dict[str, Any]]] = _Ledger()
        self.members: _Ledger[Remote, frozenset[str]] = _Ledger()
        #: The agent takes a port up anew whenever it has been plugged anew.
        self.taken_up: set[str] = set()
        self._ledgers: tuple[_Ledger[Any, Any], ...]
        self._ledgers = (self.ports, self.groups, self.members)
        self._remotes: dict[str, set[Remote]] = {}

    def set_group(self, group_id: str, rules: list[dict[str, Any]]) -> None:
        self.groups.set(group_id, rules)
        self._remotes[group_id] = {
            (rule[key], rule.get('ethertype', ''))
            for rule in rules
            for key in _REMOTES
            if rule.get(key)
        }

    def message(self) -> str | None:
        ports, members = self.ports.changed(), self.members.changed()
        taken_up = self.taken_up & self.ports.now.keys()
        found = {
            'ports': ports | {each: self.ports.now[each] for each in taken_up},
            'taken_up': list(taken_up),
            'groups': self.groups.changed(),
            'members': [
                _member_change(remote, self.members.sent.get(remote), now)
                for remote, now in members.items()
                if now is not None
            ],
            'forgotten': [key for key in members if members[key] is None],
        }
        return json.dumps(found, default=str) if any(found.values()) else None

    def note_sent(self) -> None:
        self.taken_up.clear()
        for ledger in self._ledgers:
            ledger.sent = dict(ledger.now)

    def note_lost(self) -> None:
        """The daemon is new, or may have done half of the last message."""
        for ledger in self._ledgers:
            ledger.sent = dict.fromkeys([*ledger.sent, *ledger.now])

    def known(self) -> set[str | Remote]:
        return {*self.groups.now, *self.members.now}

    def forget_unused(self, among: Iterable[str | Remote]) -> None:
        groups = {
            group
            for port in self.ports.now.values()
            for group in port.get('security_groups', ())
        }
        remotes = {r for g in groups for r in self._remotes.get(g, ())}
        for key in set(among) - groups - remotes:
            if isinstance(key, str):
                del self.groups.now[key], self._remotes[key]
            else:
                del self.members.now[key]


def _member_change(
    remote: Remote, before: frozenset[str] | None, now: frozenset[str]
) -> Mapping[str, object]:
    if len(now) > notices.MAX_MEMBERS:
        return {'remote': remote, 'is_too_large': True}
    if before is None or len(before) > notices.MAX_MEMBERS:
        return {'remote': remote, 'added': list(now)}
    added = now - before
    # Each difference walks the whole group, and the sizes often tell enough.
    has_only_grown = len(before) + len(added) == len(now)
    removed = () if has_only_grown else before - now
    return {'remote': remote, 'added': list(added), 'removed': list(removed)}
