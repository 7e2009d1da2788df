# SPDX-License-Identifier: Apache-2.0
"""In the daemon: reads logged ports' events, and keeps them for the agent."""

from __future__ import annotations

import collections
from collections.abc import Mapping
import logging
import threading
import time
from typing import Any
from typing import NamedTuple

from os_vif_internalport import names
from os_vif_internalport.bpf import events
from os_vif_internalport.bpf import firewall as firewall_
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf.driver.log import shares

LOG = logging.getLogger(__name__)

# For so long an agent may be too busy to collect, and miss nothing.
_KEPT_S = 30
# When many ports flood, it rests so many times as long as it has worked.
_REST = 4
# The kernel stops recording for a follower that stays away much longer.
_MAX_REST_S = 2


class Record(NamedTuple):
    time_s: float
    action: str
    port_id: str
    project_id: str | None
    log_ids: list[str]
    frame: bytes


class Missed(NamedTuple):
    action: str
    port_id: str
    lines: int


Collected = tuple[list[Record], list[Missed]]


class Recorder:
    def __init__(self, firewall: firewall_.Firewall) -> None:
        self._firewall = firewall
        self._followers = {
            kind.name: events.Follower(firewall.maps, kind)
            for kind in layout.EventKind
        }
        self._lock = threading.Lock()
        #: By port and by action, the project's id and the logs'.
        self._logs: dict[str, Mapping[str, Any]] = {}
        self._port_by_slot: dict[int, str] = {}
        self._shares: shares.Shares[tuple[str, str], Record]
        self._shares = shares.Shares(events.POLL_S)
        self._records: list[Record] = []
        self._missed = collections.Counter[tuple[str, str]]()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def change(self, ports: Mapping[str, Mapping[str, Any] | None]) -> None:
        with self._lock:
            for port_id, fields in ports.items():
                self._logs.pop(port_id, None)
                if fields and 'logs' in fields:
                    self._logs[port_id] = fields['logs']
            if self._logs and not self._thread.ident:
                self._thread.start()

    def collect(self, limits: shares.Limits) -> Collected:
        with self._lock:
            self._shares.limits = limits
            records, self._records = self._records, []
            missed = [Missed(*key, n) for key, n in self._missed.items() if n]
            self._missed.clear()
        return records, missed

    def _run(self) -> None:
        while True:
            start_s = time.thread_time()
            try:
                self._poll()
            except Exception:
                LOG.exception('Packets cannot be logged. It is tried again')
                time.sleep(_MAX_REST_S)
            rest_s = _REST * (time.thread_time() - start_s)
            time.sleep(min(max(rest_s, events.POLL_S), _MAX_REST_S))

    def _poll(self) -> None:
        with self._lock:
            logs = dict(self._logs)
        before, self._port_by_slot = self._port_by_slot, {}
        for port_id in logs:
            slot = self._firewall.slot_of(names.short_id(port_id))
            # A slot that has changed hands sits out once, or its new port
            # would be given the last one's packets.
            if slot is not None and before.get(slot, port_id) == port_id:
                self._port_by_slot[slot] = port_id
        for action, follower in self._followers.items():
            slots = {
                slot: port_id
                for slot, port_id in self._port_by_slot.items()
                if action in logs[port_id]
            }
            for batch in follower.poll(slots):
                if batch.port_id == slots[batch.slot]:
                    self._offer(action, batch, *logs[batch.port_id][action])
        with self._lock:
            if len(self._records) < _KEPT_S * self._shares.limits.per_second:
                self._records += self._shares.release(time.monotonic())

    def _offer(
        self,
        action: str,
        batch: events.Batch,
        project_id: str | None,
        log_ids: list[str],
    ) -> None:
        now_s, owner = time.time(), (action, batch.port_id)
        records = [
            Record(now_s, *owner, project_id, log_ids, event.frame)
            for event in batch.events
        ]
        with self._lock:
            refused = self._shares.offer(owner, records)
            self._missed[owner] += refused + batch.missed
