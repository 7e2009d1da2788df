# SPDX-License-Identifier: Apache-2.0
"""Mends what ``status`` finds, as far as the host alone says how."""

import dataclasses

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import iptables
from os_vif_internalport.host import rows
from os_vif_internalport.operate import convert
from os_vif_internalport.operate import rewire
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import mending
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import reconcile
from os_vif_internalport.wiring import steps


@dataclasses.dataclass(frozen=True)
class Repairer:
    host: host_.Host
    settings: conf.Settings
    agent_timeout_s: float
    removes_orphans: bool

    def select(self) -> list[identity.Identity]:
        return [
            port.now.port
            for port in status.read(self.host).ports
            if port.problems or port.now.has_scaffold
        ]

    def guard_open_ports(self) -> None:
        """Close all first, as each one's rules take a wait for the agent."""
        for found in status.read(self.host).ports:
            port = found.now.port
            if any(p.fault is status.Fault.UNFILTERED for p in found.problems):
                with self.host.lock(port.qvb):
                    if not observed.observe(self.host, port).is_absent:
                        reconcile.take(self.host, port, [steps.guard(port)])

    def rewire_in_bulk(self) -> list[str]:
        """Leave out each guest that only its broken link is shielding."""
        is_bare = iptables.read().layout is iptables.Layout.MISSING
        return rewire.run(
            self.host, lambda now: not (is_bare and now.has_guest)
        ).rewired

    def preview(self, port: identity.Identity) -> list[steps.Step]:
        return self._plan(observed.observe(self.host, port))

    def repair(self, port: identity.Identity) -> list[steps.Step]:
        """Return the steps that were taken."""
        with self.host.lock(port.qvb):
            todo = self.preview(port)
            reconcile.take(self.host, port, todo)
        return todo

    def problems(self, port: identity.Identity) -> list[status.Problem]:
        now = observed.observe(self.host, port)
        return list(status.problems(now, iptables.read()))

    def _plan(self, now: observed.Observed) -> list[steps.Step]:
        if now.is_absent:
            return plan.unplug(now, self.settings.link_type)
        if now.is_orphan:
            if self.removes_orphans and not (now.has_guest or now.conflicts):
                return mending.remove_orphan(now, self.settings.link_type)
            return mending.set_orphan_down(now)
        if now.conflicts:
            return []
        if to := now.converting_to:
            return convert.Converter(
                self.host, self.settings, to, self.agent_timeout_s
            ).preview(now.port)
        firewall = iptables.read()
        is_bare = firewall.layout is iptables.Layout.MISSING
        if is_bare and now.has_guest and mending.rewire(now):
            raise exception.HostError(
                f'its guest would be open, as {firewall.unseen_because}'
            )
        todo = plan.tidy(now) + mending.rewire_safely(now, firewall)
        if not firewall.lacks_rules_for(now.port.tap):
            return todo
        # The agent would take a trunk apart, and passes over an unbound port.
        if now.port.is_trunk_parent or now.vlan in (None, rows.DEAD_VLAN):
            return [*todo, steps.guard(now.port)]
        return todo + mending.refilter(now, self.agent_timeout_s)
