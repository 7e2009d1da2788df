# SPDX-License-Identifier: Apache-2.0
"""What the rest may ask of the host's firewall, whichever that is."""

from __future__ import annotations

from collections.abc import Iterator

from os_vif_internalport import exception
from os_vif_internalport.bpf import backend as bpf
from os_vif_internalport.contract import insight as insights
from os_vif_internalport.contract import verdict
from os_vif_internalport.contract import view
from os_vif_internalport.iptables import backend as iptables

# Each lies on top of those before it.
_BACKENDS = (iptables.Iptables(), bpf.Bpf())
_NOTHING = view.Blind('no firewall was read')

#: Our drivers for Neutron's agent, by name.
DRIVERS = {each.driver.name: each.driver for each in _BACKENDS}


class Firewall:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s

    def read(self) -> view.View:
        """Return one snapshot of it, to ask about any number of ports."""
        found: view.View = _NOTHING
        for each in _BACKENDS:
            found = each.read(found)
        return found

    def insight(self) -> insights.Insight:
        """Return a way to list its rules, connections and drops."""
        for each in _BACKENDS[::-1]:
            if found := each.insight():
                return found
        raise exception.HostError('this host has no hybrid firewall')

    def bypasses(self) -> dict[str, str]:
        """Say, by short id, whether each port skips Open vSwitch, or why not.

        It is empty where none is meant to. Raise HostError as ``flaws`` does.
        """
        return {k: v for each in _BACKENDS for k, v in each.bypasses().items()}

    def flaws(self) -> dict[str, str]:
        """Try packets, and say by port where one defies the rules.

        Raise HostError if they cannot be tried from here.
        """
        return {k: v for each in _BACKENDS for k, v in each.flaws().items()}

    def guard(self) -> bool:
        """Close every hybrid port that has no rules, now and later.

        Return whether packets are led to Neutron's rules. Raise OSError if
        the firewall cannot be seen.
        """
        answers = (each.guard(self._timeout_s) for each in _BACKENDS[::-1])
        return next(each for each in answers if each is not None)

    def lift_guard(self) -> None:
        for each in _BACKENDS:
            each.lift_guard(self._timeout_s)

    def churns_nftables(self) -> bool:
        """Whether a change there is no sign of harm."""
        return any(each.churns_nftables() for each in _BACKENDS)

    def fingerprint(self) -> object:
        """What changes with its health, though nftables gives no sign."""
        return [each.fingerprint() for each in _BACKENDS]

    def await_device(self, qvb: str, timeout_s: float) -> None:
        """Return once a filtered port's new device is filtered too."""
        for each in _BACKENDS:
            each.await_device(qvb, timeout_s)

    def leave(self, is_forced: bool) -> Iterator[verdict.Release]:
        """Free each port that a firewall beneath its own filters, or all."""
        beneath: view.View = _NOTHING
        for each in _BACKENDS:
            yield from each.leave(beneath, is_forced)
            beneath = each.read(beneath)
