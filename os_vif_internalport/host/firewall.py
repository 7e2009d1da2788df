# SPDX-License-Identifier: Apache-2.0
"""The host's firewall, of whatever kind. Nothing above this knows which."""

from __future__ import annotations

from os_vif_internalport.audit import iptables as audit
from os_vif_internalport.audit import snapshot
from os_vif_internalport.audit import verdict
from os_vif_internalport.host import iptables
from os_vif_internalport.host import locks
from os_vif_internalport.host import sysctls


class Firewall:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s

    def read(self) -> verdict.Firewall:
        """Return one snapshot of it, to ask about any number of ports."""
        try:
            saved, ipsets = iptables.save()
        except OSError as error:
            return verdict.Blind(str(error.strerror))
        sees_bridges = {
            version: sysctls.filters_bridges(program)
            for version, program in snapshot.PROGRAMS.items()
        }
        return audit.Iptables(snapshot.read(dict(saved), ipsets, sees_bridges))

    def guard(self) -> bool:
        """Close every hybrid port that has no rules, now and later.

        Return whether packets are led to Neutron's rules. Raise OSError if
        the firewall cannot be seen.
        """
        with locks.hold('guard', self._timeout_s):
            return iptables.place_guard()

    def lift_guard(self) -> None:
        with locks.hold('guard', self._timeout_s):
            iptables.lift_guard()
