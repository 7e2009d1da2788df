# SPDX-License-Identifier: Apache-2.0
"""Judges each port on a host that has the BPF firewall, or its remains.

A port is filtered if its qvb has the program first on both hooks, as no frame
gets round those. Any other is left to iptables, and to the firewall's guard.
"""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Set
import dataclasses
import functools
from typing import NamedTuple

from os_vif_internalport import names
from os_vif_internalport.bpf import notices
from os_vif_internalport.bpf import vlans
from os_vif_internalport.contract import query
from os_vif_internalport.contract import trunks
from os_vif_internalport.contract import verdict
from os_vif_internalport.contract import view

Filtering = verdict.Filtering
Harm = verdict.Harm
Notice = notices.Notice

DRIVER = 'bpf_hybrid'

_LEAVE = '"internalport leave"'
_START_OR_LEAVE = (
    f"Start Neutron's agent, or run {_LEAVE} if that has another driver now"
)
_HARMS = {
    Notice.REFUSED_RULES: Harm.REFUSED,
    Notice.STALE: Harm.STALE,
    Notice.TABLE_FULL: Harm.TABLE_FULL,
}


class Hooks(NamedTuple):
    """What shows at a qvb that has the program."""

    said: frozenset[Notice]
    #: What others have attached, that runs first.
    ahead: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Bpf:
    #: By the names of the qvb devices that have the program.
    filtered: Mapping[str, Hooks]
    #: The names of those that the guard lets be.
    exempt: Set[str]
    #: Of those that it holds by name, with no agent.
    known: Set[str]
    #: The agent runs this firewall, so the guard holds any other too.
    has_heartbeat: bool
    #: What the agent says of trunks, or None if its table is gone.
    remarks: Set[notices.Remark] | None
    beneath: view.View
    #: Has the program itself judge a packet, by the live maps.
    ask: Callable[[names.Port, query.Question], query.Explanation]

    layout = verdict.Layout.BPF
    blind_because = None
    flat_because = None
    bypassed_because = None
    stays_because = (
        'the BPF firewall holds ports. Set firewall_driver = iptables_hybrid, '
        f'restart the agent, and run {_LEAVE}'
    )

    @functools.cached_property
    def lapse(self) -> tuple[verdict.Lapse, str] | None:
        if self.has_heartbeat:
            return None
        short_ids = (name[3:] for name in {*self.filtered, *self.known})
        ports = map(names.Port.of_short_id, short_ids)
        if any(self.beneath.judge(port).has_rules for port in ports):
            return verdict.Lapse.SUPERSEDED, (
                'the agent has another driver, but the BPF firewall still '
                f'holds its ports to their last rules. Run {_LEAVE}'
            )
        return verdict.Lapse.NO_HEARTBEAT, (
            'the BPF firewall has no heartbeat, so no change of rules takes '
            f'effect. {_START_OR_LEAVE}'
        )

    def review_driver(self, configured: str | None) -> verdict.Review:
        if self.lapse:
            return verdict.Review(False, self.lapse[1])
        if configured not in (DRIVER, None):
            return verdict.Review(
                False,
                f'the agent still runs {DRIVER}. Restart it, and run {_LEAVE}',
            )
        return verdict.Review(True, "the rules are in the BPF firewall's maps")

    def review_bridges(self) -> verdict.Review:
        return verdict.Review(True, 'the BPF firewall needs none')

    def judge(self, port: names.Port) -> verdict.Verdict:
        if found := self.filtered.get(port.qvb):
            if found.ahead:
                return verdict.Verdict(
                    Filtering.OPEN,
                    f'{found.ahead[0]} runs before the BPF firewall at '
                    f'{port.qvb}, and can pass anything',
                    Notice.NO_RULES not in found.said,
                    advice='Remove it, or have its owner attach it after ours',
                )
            return _filtered(found.said)
        if self._is_held(port):
            advice = (
                'Its qvb was made anew, and the BPF firewall keeps it '
                f'closed. {_START_OR_LEAVE}'
            )
            return verdict.Verdict(
                Filtering.FILTERED, advice='' if self.has_heartbeat else advice
            )
        beneath = self.beneath.judge(port)
        # The driver has iptables accept all on the bridges that it knows.
        if beneath.is_sound:
            return beneath
        return verdict.Verdict(
            Filtering.OPEN,
            f'{port.qvb} has no BPF program, and no guard holds it',
            advice="Start or restart Neutron's agent",
        )

    def judge_subport(
        self, parent: names.Port, subport: trunks.Subport
    ) -> verdict.Verdict:
        if parent.qvb not in self.filtered and not self._is_held(parent):
            return self.beneath.judge_subport(parent, subport)
        found = self.judge(parent)
        if parent.qvb not in self.filtered or not found.is_filtered:
            return found
        if self.remarks is None:
            return verdict.Verdict(
                Filtering.UNKNOWN,
                'nftables has been flushed of what the agent said of it. '
                "Start Neutron's agent",
            )
        if not self._has(parent.short_id, notices.vlan_word(vlans.UNTAGGED)):
            return verdict.Verdict(
                Filtering.OPEN,
                f"the program at {parent.qvb} does not know it for a trunk's",
                advice="After an upgrade, restart Neutron's agent",
            )
        short_id = names.short_id(subport.port_id)
        if not self._has(short_id, notices.vlan_word(subport.vlan)):
            return verdict.Verdict(
                Filtering.FILTERED,
                advice="If that lasts while Neutron's agent runs, update the "
                'port in any way',
            )
        return _filtered(
            {
                each
                for each in Notice
                if self._has(short_id, notices.word(each))
            }
        )

    def explain(
        self, port: names.Port, question: query.Question
    ) -> query.Explanation:
        if found := self.filtered.get(port.qvb):
            if found.ahead:
                reason = self.judge(port).reason
                return view.Blind(reason).explain(port, question)
            return self.ask(port, question)
        if self._is_held(port):
            return query.Explanation(
                query.Fate.DROPPED,
                'any packet',
                ('the port has no program, so the guard drops it',),
                'nft list table bridge internalport_bpf',
            )
        return self.beneath.explain(port, question)

    def effort(self, port: names.Port) -> None:
        """It walks no rules."""

    def _is_held(self, port: names.Port) -> bool:
        is_named = self.has_heartbeat or port.qvb in self.known
        return is_named and port.qvb not in self.exempt

    def _has(self, short_id: str, word: str) -> bool:
        return notices.Remark(short_id, word) in (self.remarks or ())


def _filtered(said: Set[Notice]) -> verdict.Verdict:
    harms = tuple(
        (_HARMS.get(each, Harm.CLOSED), each.value)
        for each in Notice
        if each in said and each not in (Notice.TCX, Notice.NO_RULES)
    )
    return verdict.Verdict(
        Filtering.FILTERED, has_rules=Notice.NO_RULES not in said, harms=harms
    )
