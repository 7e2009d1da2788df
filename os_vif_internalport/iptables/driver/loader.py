# SPDX-License-Identifier: Apache-2.0
"""Hooks Neutron's IptablesManager, so that it loads the index.

A load can fail for three kinds of reason, and only the last costs a table its
index:

* Stock's would fail too. A trial of Neutron's new rules tells.
* Another program has just edited a chain that it shares with Neutron, which
  edits by position. Loading Neutron's own chains without those tells.
* iptables refuses the index.
"""

from __future__ import annotations

from collections.abc import Callable
import contextlib
import inspect
import re
from typing import Any

from oslo_log import log as logging

from os_vif_internalport.iptables.driver import guard
from os_vif_internalport.iptables.driver import inheritance
from os_vif_internalport.iptables.driver import marker
from os_vif_internalport.iptables.driver import shortcut
from os_vif_internalport.iptables.driver import table as table_

LOG = logging.getLogger(__name__)

_HOOKS = {
    '_apply_synchronized': [],
    '_modify_rules': ['current_lines', 'table', 'table_name'],
}
# One failure could be a busy lock, or a race.
_TRIES = 3
_MAX_CAUSE = 150
_TRIAL_CHAIN = 'x-trial'

_Table = table_.Table
#: Takes a table and its live lines, and returns the lines that it is to have.
_Edit = Callable[[_Table, list[str]], list[str]]


def can_hook(manager: Any) -> bool:
    return all(
        callable(method := getattr(manager, name, None))
        and [*inspect.signature(method).parameters] == parameters
        for name, parameters in _HOOKS.items()
    )


class Loader:
    def __init__(
        self,
        manager: Any,
        addresses: Callable[[int], shortcut.Addresses],
    ) -> None:
        self._manager = manager
        self._wrap_name: str = manager.wrap_name
        self._addresses = addresses
        self._proven: table_.Proven = {}
        self._refusals: dict[_Table, str] = {}
        self._edit: _Edit = self._indexed
        #: The IP version that the manager came to last.
        self._version = 4
        self._stock_apply = manager._apply_synchronized
        self._stock_modify = manager._modify_rules
        manager._apply_synchronized = self._apply
        manager._modify_rules = self._modify
        self.inherited = inheritance.Inheritance(self._read(), self._wrap_name)

    def set_guard(self, is_wanted: bool) -> None:
        """Load or remove the guard now, and change no other rule."""
        change = guard.added if is_wanted else guard.without

        def edit(table: _Table, live: list[str]) -> list[str]:
            if table.name != 'filter':
                return live
            return change(live, self._wrap_name)

        if error := self._failure(edit):
            # Guests are better off with an agent, whose applies try again.
            LOG.error('The guard could not be set: %s', error)

    def _read(self) -> dict[_Table, list[str]]:
        found = {}

        def look(table: _Table, live: list[str]) -> list[str]:
            if table.name in table_.GROWING:
                found[table] = live
            return live

        if error := self._failure(look):
            LOG.error('The live rules could not be read: %s', error)
        return found

    def _apply(self) -> list[str]:
        self._refusals.clear()
        examined = set()
        for _ in range(_TRIES):
            try:
                return self._load(self._indexed)
            except RuntimeError:
                if (version := self._version) in examined:
                    continue
                examined.add(version)
                if not self._passes_trial(version):
                    raise
            for name in table_.GROWING:
                self._load_own_chains(_Table(version, name))
        return self._load(self._indexed)

    def _passes_trial(self, version: int) -> bool:
        """Load Neutron's new rules into a chain that no packet meets."""
        chain = f'{self._wrap_name}-{_TRIAL_CHAIN}'
        call = re.compile(rf'-j {re.escape(self._wrap_name)}-\S+$')

        def clean(table: _Table, live: list[str]) -> list[str]:
            return [line for line in live if _chain(line) != chain]

        def with_trial(table: _Table, live: list[str]) -> list[str]:
            live = clean(table, live)
            if table.version != version:
                return live
            loaded = set(map(_rule, live))
            wanted = filter(self._is_own, self._flat(table, live))
            new = [r for r in map(_rule, wanted) if r and r not in loaded]
            trial = dict.fromkeys(call.sub('-j RETURN', rule) for rule in new)
            return [*live, f':{chain}', *(f'-A {chain} {r}' for r in trial)]

        try:
            self._load(with_trial)
        except RuntimeError:
            return False
        finally:
            # Or else the next apply removes it.
            with contextlib.suppress(RuntimeError):
                self._load(clean)
        return True

    def _load_own_chains(self, only: _Table) -> None:
        """Load one table but for its shared chains: indexed, or else flat."""

        def edit(table: _Table, live: list[str]) -> list[str]:
            if table != only:
                return live
            shared = (line for line in live if not self._is_own(line))
            return [*shared, *filter(self._is_own, self._indexed(table, live))]

        if error := self._failure(edit):
            cause = str(error)[-_MAX_CAUSE:]
            self._refusals[only] = f'iptables refused the index: {cause}'
            self._load(edit)

    def _failure(self, edit: _Edit) -> RuntimeError | None:
        """Load, and return the error if it fails each time."""
        for _ in range(_TRIES):
            try:
                self._load(edit)
            except RuntimeError as error:
                failure = error
            else:
                return None
        return failure

    def _load(self, edit: _Edit) -> list[str]:
        """Have the manager save, compare and restore, in each IP version."""
        self._edit = edit
        commands: list[str] = self._stock_apply()
        return commands

    def _modify(
        self, current_lines: list[str], table: Any, table_name: str
    ) -> list[str]:
        self._version = 4 if table is self._manager.ipv4.get(table_name) else 6
        return self._edit(_Table(self._version, table_name), current_lines)

    def _flat(self, table: _Table, live: list[str]) -> list[str]:
        wanted = self._manager.get_tables(table.version)[table.name]
        lines: list[str] = self._stock_modify(live, wanted, table.name)
        return self.inherited.added(table, lines, live)

    def _indexed(self, table: _Table, live: list[str]) -> list[str]:
        lines = self._flat(table, live)
        if table.name not in table_.GROWING:
            return lines
        if not (reason := self._refusals.get(table)):
            try:
                addresses = self._addresses(table.version)
                lines = table_.indexed(
                    lines, table.name, self._wrap_name, addresses, self._proven
                )
            except Exception as error:
                reason = str(error) or repr(error)
        if reason:
            LOG.error('The IPv%s table %s stays flat: %s', *table, reason)
        return marker.rewritten(lines, self._wrap_name, reason)

    def _is_own(self, line: str) -> bool:
        return _chain(line).startswith(f'{self._wrap_name}-')


def _chain(line: str) -> str:
    """Return the chain that a line of iptables-save declares or adds to."""
    return line.removeprefix('-A ').removeprefix(':').partition(' ')[0]


def _rule(line: str) -> str:
    return line[3:].partition(' ')[2] if line.startswith('-A ') else ''
