# SPDX-License-Identifier: Apache-2.0
"""The host's firewall, of whatever kind. Nothing above this knows which."""

from __future__ import annotations

from collections.abc import Iterator

from os_vif_internalport import exception
from os_vif_internalport.audit import iptables as audit
from os_vif_internalport.audit import snapshot
from os_vif_internalport.audit import verdict
from os_vif_internalport.bpf import leaving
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
        return bpf.is_leased()

    def fingerprint(self) -> object:
        """What changes with its health, though nftables gives no sign."""
        return bpf.state()

    def leave(self, is_forced: bool) -> Iterator[leaving.Outcome]:
        """Free the BPF firewall's ports that iptables filters, or all."""
        beneath = _read_iptables()

        def objection(stem: str) -> str | None:
            found = beneath.judge(verdict.Port.of_stem(stem))
            if is_forced or found.is_sound:
                return None
            if reason := beneath.bypassed_because or beneath.blind_because:
                return reason
            if not found.has_rules:
                return 'iptables has no rules for it'
            return f'iptables would not filter it: {found.reason}'

        return leaving.leave(objection)

    def await_device(self, qvb: str, timeout_s: float) -> None:
        """Return once a filtered port's new device is filtered too."""

        def is_ready() -> bool:
            found = links.read([qvb]).values()
            return any(bpf.read_hooks(each.index) for each in found)

        # iptables knows it by its name. The BPF firewall's guard would only
        # hold it closed.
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
