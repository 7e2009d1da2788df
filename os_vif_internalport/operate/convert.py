# SPDX-License-Identifier: Apache-2.0
"""Converts running ports, one at a time, and refuses those it would harm."""

from __future__ import annotations

from collections.abc import Sequence
import dataclasses
import enum

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport.contract import view
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import isolation
from os_vif_internalport.host import openflow
from os_vif_internalport.host import presence
from os_vif_internalport.operate import service
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import conversion_plan
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import steps
from os_vif_internalport.wiring import suitability
from os_vif_internalport.wiring import survey

# For each wait. All of a port's waits together have ``Host.patience_s``.
AGENT_TIMEOUT_S = 25


class Outcome(enum.Enum):
    CONVERTED = 'now {}'
    UNCHANGED = 'already {}'
    UNPLUGGED = 'not plugged at the moment, so skipped'


class Unhealthy(exception.Error):
    """The port has its new link, but something is wrong with it."""


class Refused(exception.Error):
    """The port was left as it is."""


class KeepsVeth(Refused):
    """An internal port would be less safe or right."""


@dataclasses.dataclass
class Converter:
    host: host_.Host
    settings: conf.Settings
    to: identity.Kind
    agent_timeout_s: float = AGENT_TIMEOUT_S
    #: It serves for ports that are left alone, of which there may be many.
    _last_firewall: view.View | None = None

    def select(self, port_ids: Sequence[str]) -> list[identity.Identity]:
        """Return the named ports, or all. Half-converted ones come first."""
        found = survey.select(survey.survey(self.host), port_ids)
        found.sort(key=lambda now: not now.converting_to)
        return [now.port for now in found]

    def preview(self, port: identity.Identity) -> list[steps.Step]:
        """Return the steps that ``convert`` would take first."""
        return self._plan(observed.observe(self.host, port))

    def convert(self, port: identity.Identity) -> Outcome:
        """Convert a port, and check it."""
        with self.host.lock(port.qvb):
            now = observed.observe(self.host, port)
            todo = self._plan(now)
            was_done = now.kind is self.to and not now.converting_to
            # Twice if a conversion the other way has to be finished first.
            while todo:
                self._take(now, todo)
                now = observed.observe(self.host, port)
                self._check(now)
                is_done = now.kind is self.to or now.is_absent
                todo = [] if is_done else self._plan(now)
        if now.is_absent:
            return Outcome.UNPLUGGED
        return Outcome.UNCHANGED if was_done else Outcome.CONVERTED

    def _take(self, now: observed.Observed, todo: list[steps.Step]) -> None:
        first, *rest = todo
        try:
            steps.take(self.host, now.port, [first])
        except exception.AgentSilent as error:
            raise Refused(f'{error}, so no port is converted') from error
        steps.take(self.host, now.port, rest)

    def _plan(self, now: observed.Observed) -> list[steps.Step]:
        if now.is_absent and not now.conflicts:
            # Unplugged since it was listed, or only our notes are left.
            return plan.unplug(now, self.settings.link_type)
        if now.kind is self.to and not now.converting_to:
            firewall = self._last_firewall or self._read_firewall()
            for problem in status.problems(now, firewall):
                if problem.fault is not status.Fault.HALF_CONVERTED:
                    raise Refused(str(problem))
            return plan.tidy(now)
        if self.to is identity.Kind.INTERNAL and not now.converting_to:
            self._require_suitable(now)
        if reason := self._reason_to_refuse(now):
            raise Refused(reason)
        wanted = now.as_wanted()
        assert wanted, 'An orphan is refused'
        wanted = dataclasses.replace(
            wanted,
            kind_if_new=now.converting_to or self.to,
            qos_type=self.settings.qos_type,
        )
        return conversion_plan.convert(
            now,
            wanted,
            self.settings.link_type,
            self.agent_timeout_s,
            self._may_have_qos(now),
        )

    def _may_have_qos(self, now: observed.Observed) -> bool:
        try:
            return now.is_limited_by_tc or openflow.has_qos(
                now.port.ovs_bridge, self.host.ovsdb_connection
            )
        except OSError:
            return True

    def _reason_to_refuse(self, now: observed.Observed) -> str | None:
        firewall = self._read_firewall()
        if firewall.blind_because:
            return f'it could not be guarded, as {firewall.blind_because}'
        harmless = {status.Fault.HALF_CONVERTED, status.Fault.WRONG_DIRECTION}
        if now.converting_to:
            # The guard holds, and finishing restores the rules.
            harmless |= {status.Fault.UNFILTERED, status.Fault.BLOCKED}
        for problem in status.problems(now, firewall):
            if problem.fault not in harmless:
                return str(problem)
        if now.converting_to:
            return (
                None
                if now.bridge
                else ('its bridge is gone: restart nova-compute')
            )
        if now.port.is_trunk_parent:
            return (
                "it is a trunk's parent, and Neutron's agent would take the "
                'trunk apart. Migrate its instance to another host instead'
            )
        if now.vlan is None:
            return "it is unbound, so Neutron's agent may not know of it"
        return None

    def _check(self, now: observed.Observed) -> None:
        found = status.problems(now, self._read_firewall())
        if not now.is_absent and (problem := next(found, None)):
            raise Unhealthy(str(problem))

    def _require_suitable(self, now: observed.Observed) -> None:
        # A stock driver would add a second row at the next hard reboot.
        if not presence.is_present(presence.DRIVER):
            raise Refused(
                'nova-compute is down or runs the stock driver, which cannot '
                'handle an internal port. Set compute_driver = '
                f'{service.DRIVER}, and restart it'
            )
        reason = suitability.of_port(now)
        if now.row and not reason:
            reason = suitability.of_host(self.host, now.port.ovs_bridge)
        if not (reason or isolation.is_loaded()):
            reason = suitability.not_isolated("see nova-compute's log")
        if reason:
            raise KeepsVeth(reason.text)

    def _read_firewall(self) -> view.View:
        self._last_firewall = self.host.firewall.read()
        return self._last_firewall
