# SPDX-License-Identifier: Apache-2.0
"""Mends what ``status`` finds, as far as the host alone says how."""

from __future__ import annotations

import contextlib

from os_vif_internalport import conf
from os_vif_internalport.contract import verdict
from os_vif_internalport.contract import view
from os_vif_internalport.host import host as host_
from os_vif_internalport.operate import convert
from os_vif_internalport.operate import reconnect
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import admission
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import repair_plan
from os_vif_internalport.wiring import steps
from os_vif_internalport.wiring import suitability


class Repairer:
    """Reads the firewall once, and again only after it has changed that."""

    def __init__(
        self,
        host: host_.Host,
        settings: conf.Settings,
        agent_timeout_s: float,
        removes_orphans: bool = False,
    ) -> None:
        self._host = host
        self._settings = settings
        self._agent_timeout_s = agent_timeout_s
        self._removes_orphans = removes_orphans
        self._firewall: view.View | None = None

    def select(self) -> list[status.Port]:
        found = status.read(self._host)
        self._firewall = found.firewall
        return [
            port
            for port in found.ports
            if port.problems or port.now.has_scaffold
        ]

    def protect(self, ports: list[status.Port]) -> None:
        """Close all first, as each one's rules take a wait for the agent."""
        if any(port.has(status.Fault.UNFILTERED) for port in ports):
            with contextlib.suppress(OSError):
                self._host.firewall.guard()
        if any(port.now.kind is identity.Kind.INTERNAL for port in ports):
            suitability.isolate_the_host()

    def reconnect(self) -> reconnect.Outcome:
        return reconnect.run(self._host)

    def repair(self, port: identity.Identity) -> list[steps.Step]:
        """Return the steps that were taken."""
        with self._host.lock(port.qvb):
            todo = self.plan(observed.observe(self._host, port))
            if todo:
                self._firewall = None
            steps.take(self._host, port, todo)
        return todo

    def plan(self, now: observed.Observed) -> list[steps.Step]:
        link_type = self._settings.link_type
        if now.is_absent:
            return plan.unplug(now, link_type)
        if now.is_orphan:
            if self._removes_orphans and not (now.has_guest or now.conflicts):
                return repair_plan.remove_orphan(now, link_type)
            return repair_plan.set_orphan_down(now)
        if now.conflicts:
            return []
        if to := now.converting_to:
            return convert.Converter(
                self._host, self._settings, to, self._agent_timeout_s
            ).preview(now.port)
        todo = plan.tidy(now)
        if self._needs_rules(now):
            # Or a guest whose rules are damaged would stay cut off.
            todo += repair_plan.refilter(now, self._agent_timeout_s)
        return todo + admission.before(now, repair_plan.wire(now))

    def _needs_rules(self, now: observed.Observed) -> bool:
        self._firewall = firewall = (
            self._firewall or self._host.firewall.read()
        )
        found = firewall.judge(now.port.in_firewall)
        is_unknown = found.filtering is verdict.Filtering.UNKNOWN
        is_in_vain = is_unknown or found.advice or firewall.bypassed_because
        return repair_plan.can_refilter(now) and not (
            found.is_sound or is_in_vain
        )
