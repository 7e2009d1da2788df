# SPDX-License-Identifier: Apache-2.0
"""Mends ports as soon as the kernel or OVSDB says that they broke.

It runs in nova-compute, where its threads may be eventlet's. Nothing that
goes wrong here leaves them.
"""

from __future__ import annotations

from collections.abc import Callable
import math
import threading
import time

from oslo_log import log as logging

from os_vif_internalport import conf
from os_vif_internalport.kernel import links
from os_vif_internalport.operate import auto_repair
from os_vif_internalport.operate import metrics
from os_vif_internalport.operate import protection
from os_vif_internalport.operate import reconnect
from os_vif_internalport.operate import skipped
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import observed

LOG = logging.getLogger(__name__)

# Open vSwitch makes its devices in a burst, and a plug is one too.
_QUIET_S = 0.3
_MAX_BURST_S = 5
_RETRY_BUSY_S = 1
# In case another program undoes each repair at once.
_REST_S = 3
_RETRY_FAILED_S = 10
# Only a privileged process could be told of a flush, so we ask.
_FLUSH_POLL_S = 5
# The agent writes a port's tag, its flows and its rules one after another.
_AGENT_LAG_S = 3
# Looks for skipped ports are at least this far apart.
_GATHER_S = 1
_HEARTBEAT_S = 60
# Legacy iptables gives no sign of a change, so the metrics look this often.
_RECOUNT_S = 600
_LAST_CONVERSION_S = 30


class Watcher:
    def __init__(
        self,
        settings: conf.Settings,
        ask_neutron: skipped.AskNeutron | None = None,
    ) -> None:
        """Without ``ask_neutron``, it leaves ports that the agent skipped."""
        self._host = settings.host()
        self._metrics = metrics.Metrics(settings.metrics_file)
        self._changed = threading.Event()
        self._needs_repair = threading.Event()
        self._may_have_new_ports = threading.Event()
        self._stopped = threading.Event()
        self._repairing = threading.Lock()
        self._reminding = threading.Lock()
        self._reconciler = protection.Reconciler(self._host)
        self._auto_repair = auto_repair.AutoRepair(
            settings, self._stopped.is_set
        )
        self._reminder = ask_neutron and skipped.Reminder(
            self._host, ask_neutron, self._stopped.is_set
        )
        #: The time until which each of these ports is left alone.
        self._resting: dict[str, float] = {}
        self._beat_at = self._recount_at = 0.0
        #: The firewall's fingerprint, when the ports were last counted.
        self._counted: object = None

    def start(self) -> None:
        self._reconciler.restore()
        self._host.ovsdb.listeners.add(self._changed.set)
        works = [self._listen, self._attend, self._repair]
        if self._reminder:
            # A boot cannot wait behind automatic conversions.
            works.append(self._remind)
        for work in works:
            threading.Thread(
                target=self._keep_doing,
                args=(work,),
                name=f'internalport{work.__name__}',
                daemon=True,
            ).start()

    def stop(self) -> None:
        """Give a conversion that is under way the time to finish."""
        self._host.ovsdb.listeners.discard(self._changed.set)
        self._stopped.set()
        for event in (
            self._changed,
            self._needs_repair,
            self._may_have_new_ports,
        ):
            event.set()
        deadline = time.monotonic() + _LAST_CONVERSION_S
        for busy in (self._repairing, self._reminding):
            if busy.acquire(timeout=max(deadline - time.monotonic(), 0)):
                busy.release()

    def _keep_doing(self, work: Callable[[], None]) -> None:
        while not self._stopped.is_set():
            try:
                work()
            except Exception:
                LOG.exception('The watcher failed, and will try again')
                self._stopped.wait(_RETRY_FAILED_S)
                self._changed.set()

    def _listen(self) -> None:
        links.watch(self._changed.set, self._stopped.is_set)

    def _attend(self) -> None:
        retry_at = min(self._resting.values(), default=math.inf)
        pause_s = min(self._beat_at, retry_at) - time.monotonic()
        has_changed = self._changed.wait(min(max(pause_s, 0), _FLUSH_POLL_S))
        if not self._stopped.is_set() and self._reconciler.is_due():
            self._protect()
            self._recount_at = 0
        if has_changed or time.monotonic() >= retry_at:
            self._await_quiet()
            if not self._stopped.is_set():
                self._may_have_new_ports.set()
                self._reconnect()
                self._needs_repair.set()
        if not self._stopped.is_set() and time.monotonic() >= self._beat_at:
            self._beat()

    def _repair(self) -> None:
        self._needs_repair.wait()
        if self._stopped.wait(_AGENT_LAG_S):
            return
        self._needs_repair.clear()
        with self._repairing:
            if self._reconciler.misses_neutron:
                self._auto_repair.ask_for_rules()
            self._auto_repair.give_back_veths()

    def _remind(self) -> None:
        assert self._reminder, 'The thread is started only with one'
        pause_s = self._reminder.due_at - _GATHER_S - time.monotonic()
        self._may_have_new_ports.wait(
            max(pause_s, 0) if math.isfinite(pause_s) else None
        )
        if self._stopped.wait(_GATHER_S):
            return
        self._may_have_new_ports.clear()
        with self._reminding:
            self._reminder.run()

    def _protect(self) -> None:
        self._reconciler.restore()
        if self._reconciler.misses_neutron:
            self._needs_repair.set()

    def _await_quiet(self) -> None:
        deadline = time.monotonic() + _MAX_BURST_S
        while self._changed.is_set() and time.monotonic() < deadline:
            self._changed.clear()
            self._stopped.wait(_QUIET_S)

    def _reconnect(self) -> None:
        started = time.monotonic()
        outcome = reconnect.run(self._host, self._is_due)
        if outcome.rewired:
            LOG.warning('Rewired the ports %s', ', '.join(outcome.rewired))
        for port_id, cause in outcome.failed.items():
            LOG.error('Cannot rewire the port %s: %s', port_id, cause)
        self._metrics.count_repairs(len(outcome.rewired), len(outcome.failed))

        now = self._recount_at = time.monotonic()
        self._resting = (
            {port: end for port, end in self._resting.items() if end > started}
            | dict.fromkeys(outcome.busy, now + _RETRY_BUSY_S)
            | dict.fromkeys(outcome.rewired, now + _REST_S)
            | dict.fromkeys(outcome.failed, now + _RETRY_FAILED_S)
        )

    def _is_due(self, now: observed.Observed) -> bool:
        return time.monotonic() >= self._resting.get(now.port.port_id, 0)

    def _beat(self) -> None:
        self._beat_at = time.monotonic() + _HEARTBEAT_S
        self._protect()
        # Without OVSDB we could mend nothing, so the heart must stop. This
        # also connects the replica, whose news we listen to.
        self._host.ovsdb.read(lambda api: None)
        if self._auto_repair.has_unsuitable_host():
            self._needs_repair.set()
        if not self._metrics.path:
            return
        fingerprint = self._host.firewall.fingerprint()
        if (
            time.monotonic() >= self._recount_at
            or fingerprint != self._counted
        ):
            self._metrics.count_ports(status.read(self._host))
            self._counted = fingerprint
            self._recount_at = time.monotonic() + _RECOUNT_S
        try:
            self._metrics.write()
        except OSError as error:
            LOG.error('Cannot write the metrics: %s', error)
