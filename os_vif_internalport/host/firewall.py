# SPDX-License-Identifier: Apache-2.0
"""The host's firewall, of whatever kind. Nothing above this knows which."""

from __future__ import annotations

from os_vif_internalport import exception
from os_vif_internalport.audit import iptables as audit
from os_vif_internalport.audit import snapshot
from os_vif_internalport.audit import verdict
from os_vif_internalport.host import bpf
from os_vif_internalport.host import iptables
from os_vif_internalport.host import links
from os_vif_internalport.host import locks
from os_vif_internalport.host import sysctls
from os_vif_internalport.host import waiting

_POLL_S = 0.002


class Firewall:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s

    def read(self) -> verdict.Firewall:
        """Return one snapshot of it, to ask about any number of ports."""
        return bpf.read(beneath=_read_iptables())

    def guard(self) -> bool:
        """Close every hybrid port that has no rules, now and later.

        Return whether packets are led to Neutron's rules. Raise OSError if
        the firewall cannot be seen.
        """
        # That one has a guard of its own, for as long as the agent runs.
        if bpf.is_leased():
            return True
        with locks.hold('guard', self._timeout_s):
            return iptables.place_guard()

    def lift_guard(self) -> None:
        with locks.hold('guard', self._timeout_s):
            iptables.lift_guard()

    def churns_nftables(self) -> bool:
        """Whether a change there is no sign of harm."""
        return bool(bpf.is_leased())

    def await_device(self, qvb: str, timeout_s: float) -> None:
        """Return once a filtered port's new device is filtered too."""

        def is_ready() -> bool:
            return any(map(bpf.is_filtered, links.read([qvb]).values()))

        # iptables knows it by its name. The BPF firewall's guard ends with the
        # agent, so it is not enough.
        if bpf.is_leased() and not waiting.until(is_ready, timeout_s, _POLL_S):
            raise exception.Timeout(
                f'{qvb} got no BPF program within {timeout_s:g} s'
            )


def _read_iptables() -> verdict.Firewall:
    try:
        saved, ipsets = iptables.save()
    except OSError as error:
        return verdict.Blind(str(error.strerror))
    sees_bridges = {
        version: sysctls.filters_bridges(program)
        for version, program in snapshot.PROGRAMS.items()
    }
    return audit.Iptables(snapshot.read(dict(saved), ipsets, sees_bridges))
