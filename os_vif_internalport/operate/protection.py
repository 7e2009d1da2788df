# SPDX-License-Identifier: Apache-2.0
"""What we put on the host as a whole: the guard, and host isolation."""

from __future__ import annotations

import contextlib

from oslo_log import log as logging

from os_vif_internalport.host import host as host_
from os_vif_internalport.host import isolation
from os_vif_internalport.host import old_guards
from os_vif_internalport.host import presence
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import identity

LOG = logging.getLogger(__name__)


class Reconciler:
    """Puts both back when they are flushed."""

    def __init__(self, host: host_.Host) -> None:
        self._host = host
        self._generation: int | None = None
        self._failures: set[str] = set()
        #: FORWARD did not lead to Neutron's rules when it was last seen.
        self.misses_neutron = False

    def is_due(self) -> bool:
        """Whether nftables has changed. Legacy iptables gives no sign."""
        if self._host.firewall.churns_nftables():
            return not isolation.is_loaded()
        return isolation.generation() != self._generation

    def restore(self) -> None:
        self._generation = isolation.generation()
        failures = set()
        try:
            isolation.load()
        except OSError as error:
            failures.add(f'The host cannot be isolated: {error.strerror}')
        try:
            self.misses_neutron = not self._host.firewall.guard()
        except OSError as error:
            failures.add(f'A port without rules is open: {error.strerror}')
        for failure in failures - self._failures:
            LOG.error('%s', failure)
        self._failures = failures


def lift_if_unneeded(host: host_.Host) -> None:
    """Leave nothing on a host that is stock again.

    The guard would cut guests off from a firewall that is not in iptables.
    """
    old_guards.retire(host)
    if presence.is_present(presence.DRIVER):
        return
    ports = status.read(host).ports
    if any(port.now.kind is identity.Kind.INTERNAL for port in ports):
        return
    isolation.unload()
    if not any(
        p.has(status.Fault.BLOCKED) or p.now.has_scaffold for p in ports
    ):
        # Where the firewall cannot be seen, we have placed no guard.
        with contextlib.suppress(OSError):
            host.firewall.lift_guard()
