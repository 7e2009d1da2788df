# SPDX-License-Identifier: Apache-2.0
"""The host, as one process sees it."""

from __future__ import annotations

import contextlib
import threading

from os_vif_internalport.host import firewall
from os_vif_internalport.host import locks
from os_vif_internalport.host import ovsdb
from os_vif_internalport.host import ovsdb_copy
from os_vif_internalport.host import privileged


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

    def copy_ovsdb(self) -> ovsdb.Database:
        return ovsdb_copy.take(self.ovsdb_connection, self.timeout_s)

    def lock(self, name: str) -> contextlib.AbstractContextManager[None]:
        return locks.hold(name, self.timeout_s)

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
