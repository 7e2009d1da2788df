# SPDX-License-Identifier: Apache-2.0
"""Judges each port on a host that has the BPF firewall, or its remains.

A port whose qvb has the program on both hooks is filtered, as no frame gets
round those. Any other is left to iptables, and to the firewall's guard.
"""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Set
import dataclasses

from os_vif_internalport.audit import trace
from os_vif_internalport.audit import verdict

Filtering = verdict.Filtering


@dataclasses.dataclass(frozen=True)
class Bpf:
    #: The names of the qvb devices that have the program.
    filtered: Set[str]
    #: Of those that the guard lets be.
    exempt: Set[str]
    #: The agent runs this firewall, so the guard holds.
    is_leased: bool
    beneath: verdict.Firewall
    #: Has the program itself judge a packet, by the live maps.
    ask: Callable[[verdict.Port, verdict.Question], verdict.Explanation]

    layout = verdict.Layout.BPF
    blind_because = None
    flat_because = None
    bypassed_because = None

    def judge(self, port: verdict.Port) -> verdict.Verdict:
        if port.qvb in self.filtered:
            return verdict.Verdict(Filtering.FILTERED, has_rules=True)
        if self.is_leased and port.qvb not in self.exempt:
            return verdict.Verdict(Filtering.FILTERED)
        found = self.beneath.judge(port)
        # The driver has iptables accept all on the bridges that it knows.
        if found.is_sound:
            return found
        return verdict.Verdict(
            Filtering.OPEN,
            f'{port.qvb} has no BPF program, and no guard holds it. Start or '
            "restart Neutron's agent",
        )

    def explain(
        self, port: verdict.Port, question: verdict.Question
    ) -> verdict.Explanation:
        if port.qvb in self.filtered:
            return self.ask(port, question)
        if self.judge(port) == verdict.Verdict(Filtering.FILTERED):
            return verdict.Explanation(
                trace.Fate.DROPPED,
                'any packet',
                ('the port has no rules, so the guard drops it',),
                'nft list table bridge internalport_bpf',
            )
        return self.beneath.explain(port, question)

    def effort(self, port: verdict.Port) -> None:
        """It walks no rules."""
