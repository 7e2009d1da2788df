# SPDX-License-Identifier: Apache-2.0
"""The host's firewall at one moment."""

from __future__ import annotations

import dataclasses
from typing import Protocol

from os_vif_internalport import names
from os_vif_internalport.contract import query
from os_vif_internalport.contract import trunks
from os_vif_internalport.contract import verdict


class View(Protocol):
    @property
    def layout(self) -> verdict.Layout: ...

    @property
    def blind_because(self) -> str | None:
        """Why it cannot be read, if it cannot."""

    @property
    def flat_because(self) -> str | None: ...

    @property
    def bypassed_because(self) -> str | None:
        """Why no guest's packet meets it, and how to mend that, if so."""

    @property
    def stays_because(self) -> str | None:
        """Why it would outlast another driver, and how to take it off."""

    @property
    def lapse(self) -> tuple[verdict.Lapse, str] | None:
        """With what it means, and how to mend it."""

    def review_driver(self, configured: str | None) -> verdict.Review:
        """Say whether it is what that driver should have loaded.

        The name is one of ours, or empty for another, or None if unknown.
        """

    def review_bridges(self) -> verdict.Review:
        """Say whether the host's settings bring guests' packets to it."""

    def judge(self, port: names.Port) -> verdict.Verdict: ...

    def judge_subport(
        self, parent: names.Port, subport: trunks.Subport
    ) -> verdict.Verdict: ...

    def explain(
        self, port: names.Port, question: query.Question
    ) -> query.Explanation: ...

    def effort(self, port: names.Port) -> verdict.Effort | None:
        """None for a port whose addresses the firewall does not show."""


@dataclasses.dataclass(frozen=True)
class Blind:
    """A firewall that cannot be read."""

    blind_because: str
    layout = verdict.Layout.UNKNOWN
    flat_because = None
    bypassed_because = None
    stays_because = None
    lapse = None

    def review_driver(self, configured: str | None) -> verdict.Review:
        return self.review_bridges()

    def review_bridges(self) -> verdict.Review:
        return verdict.Review(False, self.blind_because)

    def judge(self, port: names.Port) -> verdict.Verdict:
        return verdict.Verdict(verdict.Filtering.UNKNOWN, self.blind_because)

    def judge_subport(
        self, parent: names.Port, subport: trunks.Subport
    ) -> verdict.Verdict:
        return self.judge(parent)

    def explain(
        self, port: names.Port, question: query.Question
    ) -> query.Explanation:
        path = (self.blind_because,)
        return query.Explanation(query.Fate.UNKNOWN, '', path, '')

    def effort(self, port: names.Port) -> None:
        return None


def explain_subport(
    firewall: View,
    parent: names.Port,
    subport: trunks.Subport,
    question: query.Question,
) -> query.Explanation:
    found = firewall.judge_subport(parent, subport)
    if found.is_sound:
        # Firewalls know a port by its tap's name, though it may have no tap.
        own = names.Port.of_short_id(names.short_id(subport.port_id))
        return firewall.explain(parent._replace(tap=own.tap), question)
    fate = query.Fate.UNKNOWN
    if found.is_filtered:
        fate = query.Fate.DROPPED
    elif (
        found.filtering is verdict.Filtering.OPEN
        and firewall.judge(parent).is_sound
    ):
        fate = query.Fate.PASSED
    reason = found.reason or 'no rules have been given to the subport'
    return query.Explanation(fate, 'any packet', (reason,), '')
