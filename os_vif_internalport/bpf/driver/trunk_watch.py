# SPDX-License-Identifier: Apache-2.0
"""Follows the trunks in the agent's own replica of OVSDB.

Neutron gives a driver each subport as a port, but neither its parent nor its
VLAN id.
"""

from __future__ import annotations

from collections.abc import Callable
import threading
from typing import Any

from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
from neutron_lib.callbacks import resources
from ovsdbapp.backend.ovs_idl import event as idl_event

from os_vif_internalport.contract import trunks


class _Rewired(idl_event.RowEvent):  # type: ignore[misc]
    def __init__(self, changed: threading.Event) -> None:
        kinds = (self.ROW_CREATE, self.ROW_UPDATE, self.ROW_DELETE)
        super().__init__(kinds, 'Port', None)
        self._changed = changed

    def match_fn(self, event: str, row: Any, old: Any) -> bool:
        return bool(row.name.startswith(trunks.SUBPORT_PREFIX))

    def run(self, event: str, row: Any, old: Any) -> None:
        self._changed.set()


class Watch:
    def __init__(self, bridge: Any, before_wiring: Callable[[], None]) -> None:
        """``bridge`` is the agent's br-int. Without one, there is no trunk.

        ``before_wiring`` is called if subports are about to lose their ids.
        """
        #: It is set when a subport has come, gone or got another VLAN id.
        self.changed = threading.Event()
        self._api = bridge.ovsdb if bridge else None
        self._before_wiring = before_wiring
        #: What OVSDB still has, and Neutron's server no longer does.
        self._outdated: set[trunks.Subport] = set()
        self._lock = threading.Lock()
        if self._api:
            self._api.idl.notify_handler.watch_event(_Rewired(self.changed))
            registry.subscribe(  # type: ignore[no-untyped-call]
                self._compare, resources.TRUNK, events.BEFORE_CREATE
            )

    def read(self) -> trunks.Trunks:
        with self._lock:
            wired = self._wired()
            self._outdated &= {each for its in wired.values() for each in its}
            return {
                parent: [each for each in its if each not in self._outdated]
                for parent, its in wired.items()
            }

    def _wired(self) -> trunks.Trunks:
        if not self._api:
            return {}
        with self._api.ovsdb_connection.lock:
            [root] = self._api.tables['Open_vSwitch'].rows.values()
            return trunks.read(root)

    def _compare(
        self, resource: str, event: str, trigger: Any, payload: Any
    ) -> None:
        """A new agent gives other ids to subports that are bound already.

        Were we to hear of that only afterwards, one subport's frames would
        meet another's rules for a moment.
        """
        trunk = payload.desired_state
        wanted = {
            trunks.Subport(each.port_id, each.segmentation_id)
            for each in trunk.sub_ports
        }
        with self._lock:
            outdated = {*self._wired().get(trunk.port_id, ())} - wanted
            self._outdated |= outdated
        if outdated:
            self._before_wiring()
