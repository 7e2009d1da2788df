# SPDX-License-Identifier: Apache-2.0
"""The host, as one process sees it."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib
import math
import threading
import time

from os_vif_internalport import firewall
from os_vif_internalport.host import ovsdb
from os_vif_internalport.host import ovsdb_copy
from os_vif_internalport.kernel import locks
from os_vif_internalport.kernel import privileged

# A conversion takes several of the agent's polls, however quick OVSDB is.
_MIN_LOCK_WAIT_S = 120
# What a holder keeps back of that time, for its steps after the last wait.
_LAST_STEPS_S = 20


class Host:
    def __init__(
        self,
        ovsdb_connection: str,
        timeout_s: float,
        instances_path: str | None = None,
    ) -> None:
        self.instances_path = instances_path
        self.ovsdb = ovsdb.Ovsdb(ovsdb_connection, timeout_s)
        self.firewall = firewall.Firewall(timeout_s)
        self.ovsdb_connection = ovsdb_connection
        self.timeout_s = timeout_s
        #: For each lock that we hold, the time by which our waits must end.
        self._deadlines: dict[str, float] = {}

    def copy_ovsdb(self) -> ovsdb.Database:
        return ovsdb_copy.take(self.ovsdb_connection, self.timeout_s)

    @contextlib.contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Hold a port's lock. The wait outlasts a holder's patience."""
        wait_s = max(self.timeout_s, _MIN_LOCK_WAIT_S)
        with locks.hold(name, wait_s):
            self._deadlines[name] = time.monotonic() + wait_s - _LAST_STEPS_S
            try:
                yield
            finally:
                del self._deadlines[name]

    def patience_s(self, name: str, timeout_s: float) -> float:
        """Shorten a wait under a lock, lest the next in line give up."""
        left_s = self._deadlines.get(name, math.inf) - time.monotonic()
        return min(timeout_s, round(max(left_s, 0), 1))

    def lock_if_free(
        self, name: str
    ) -> contextlib.AbstractContextManager[None]:
        return locks.hold(name, 0)

    def probe(self) -> None:
        """Raise unless privsep, OVSDB and ovs-vswitchd all answer."""
        privileged.ping()
        self.ovsdb.ping()


_hosts: dict[tuple[str, float, str | None], Host] = {}
_hosts_lock = threading.Lock()


def get(
    ovsdb_connection: str, timeout_s: float, instances_path: str | None = None
) -> Host:
    """Return the Host that all threads share, with its one connection."""
    key = (ovsdb_connection, timeout_s, instances_path)
    with _hosts_lock:
        return _hosts.setdefault(key, Host(*key))
