# SPDX-License-Identifier: Apache-2.0
"""Shows Neutron's agent a port again, if it has skipped that.

The agent hears of a new port from ``ovsdb-client monitor``, and then looks it
up in its own replica of OVSDB. If that lags, the port has no ofport there yet.
The agent logs that it will retry, but does so only for a row that is added.

Adding a row again makes the agent report the port DOWN, and l2pop passes that
on even if the port is running on another host. So we do it only for a port
that passes nothing here, that Neutron wants here, and that the agent is surely
not about to take up.
"""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Container
from collections.abc import Sequence
import math
import time
from typing import NamedTuple
import uuid

from oslo_log import log as logging

from os_vif_internalport import exception
from os_vif_internalport.host import agent
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import rows
from os_vif_internalport.host import switch
from os_vif_internalport.operate import convert
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import repair_plan
from os_vif_internalport.wiring import steps
from os_vif_internalport.wiring import survey

LOG = logging.getLogger(__name__)

#: Given ports' ids, returns those that Neutron wants up on this host.
AskNeutron = Callable[[Sequence[str]], Container[str]]

_PROBE = 'qvp-watcher'
_PROBE_ID = str(uuid.uuid5(uuid.NAMESPACE_OID, _PROBE))

# An agent that is well binds a port sooner than this.
_GRACE_S = 4
# A port that is disabled, or is migrating here, may stay unbound for long.
_MAX_PAUSE_S = 600
# Reading a full host's firewall is costly, so new ports share a reading.
_AUDIT_PERIOD_S = 10
_RETRY_SILENT_S = 10


class _State(NamedTuple):
    """A port is looked into afresh whenever this changes."""

    port_id: str
    #: Each plug makes a new bridge.
    bridge_index: int
    is_bound: bool


class _Turn(NamedTuple):
    at: float
    pause_s: float = _GRACE_S


class Reminder:
    def __init__(
        self,
        host: host_.Host,
        ask_neutron: AskNeutron,
        is_over: Callable[[], bool],
    ) -> None:
        self._host = host
        self._ask_neutron = ask_neutron
        self._is_over = is_over
        self._turns: dict[_State, _Turn] = {}
        self._may_have_probe = True

    @property
    def due_at(self) -> float:
        """When to run again, unless a port changes before that."""
        return min((t.at for t in self._turns.values()), default=math.inf)

    def run(self) -> None:
        self._remove_old_probe()
        found = {
            state: now
            for now in survey.survey(self._host)
            if (state := _state(now))
        }
        self._turns = {s: self._turns.get(s) or _first_turn(s) for s in found}
        started = time.monotonic()
        due = {s: found[s] for s in found if self._turns[s].at <= started}
        waiting = self._waiting(due)
        for state in due.keys() - waiting.keys():
            self._turns[state] = _Turn(math.inf)
        try:
            skipped = self._skipped(waiting) if waiting else {}
        except exception.AgentSilent:
            for state in waiting:
                self._turns[state] = _Turn(time.monotonic() + _RETRY_SILENT_S)
            return
        for state in waiting:
            pause_s = min(2 * self._turns[state].pause_s, _MAX_PAUSE_S)
            self._turns[state] = _Turn(time.monotonic() + pause_s, pause_s)
        for state, now in skipped.items():
            if self._is_over():
                return
            try:
                self._remind(state, now.port)
            except exception.Busy:
                continue
            except exception.HostError as error:
                LOG.error('Port %s: %s', state.port_id, error)
                continue
            if state.is_bound:
                # If it still gets no rules, that has another cause.
                self._turns[state] = _Turn(math.inf)

    def _waiting(
        self, ports: dict[_State, observed.Observed]
    ) -> dict[_State, observed.Observed]:
        """Return those that pass nothing, for want of a VLAN or of rules.

        An update of a skipped port gets it its VLAN. Stock's firewall driver
        still writes no rules for it.
        """
        if not any(state.is_bound for state in ports):
            return ports
        firewall = self._host.firewall.read()

        def is_blocked(now: observed.Observed) -> bool:
            found = firewall.judge(now.port.in_firewall)
            return found.is_filtered and not (found.has_rules or found.advice)

        return {
            state: now
            for state, now in ports.items()
            if not state.is_bound or is_blocked(now)
        }

    def _skipped(
        self, waiting: dict[_State, observed.Observed]
    ) -> dict[_State, observed.Observed]:
        bridges = self._host.ovsdb.read(switch.read).bridges
        if not any(bridge.has_live_controller for bridge in bridges):
            raise exception.AgentSilent("Neutron's agent is not connected")
        if not (wanted := self._wanted(waiting)):
            return {}
        row = next(iter(wanted.values())).row
        assert row, 'Only a port with a row has a state'
        # The agent may answer the first in the very round in which it handles
        # a port. By the second answer, that round is over.
        for _ in range(2):
            agent.catch_up(
                self._host.ovsdb,
                row,
                _PROBE,
                _PROBE_ID,
                convert.AGENT_TIMEOUT_S,
                self._is_over,
            )
        return self._wanted(self._waiting(wanted))

    def _wanted(
        self, ports: dict[_State, observed.Observed]
    ) -> dict[_State, observed.Observed]:
        ids = self._ask_neutron([s.port_id for s in ports]) if ports else ()
        return {s: now for s, now in ports.items() if s.port_id in ids}

    def _remind(self, state: _State, port: identity.Identity) -> None:
        with self._host.lock_if_free(port.qvb):
            now = observed.observe(self._host, port)
            if _state(now) == state:
                LOG.warning(
                    "Neutron's agent has not taken up the port %s. Adding its "
                    'row again',
                    port.port_id,
                )
                steps.take(self._host, port, [repair_plan.remind(now)])

    def _remove_old_probe(self) -> None:
        """One is left if nova-compute was killed while it waited."""
        ovsdb = self._host.ovsdb
        if self._may_have_probe and ovsdb.read(
            lambda api: rows.read(api, [_PROBE], _PROBE_ID)
        ):
            steps.remove_row(_PROBE).take(self._host)
        self._may_have_probe = False


def _state(now: observed.Observed) -> _State | None:
    """Return None for a port that is not the agent's to take up as it is.

    Of a trunk, the agent takes up a patch port that it makes itself.
    """
    if now.conflicts or now.has_scaffold or now.port.is_trunk_parent:
        return None
    if not (now.bridge and now.row and now.row.has_device and now.as_wanted()):
        return None
    return _State(now.port.port_id, now.bridge.index, now.is_bound)


def _first_turn(state: _State) -> _Turn:
    at = time.monotonic() + _GRACE_S
    if state.is_bound:
        at += -at % _AUDIT_PERIOD_S
    return _Turn(at)
