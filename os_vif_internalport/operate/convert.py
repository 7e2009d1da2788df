# SPDX-License-Identifier: Apache-2.0
"""Converts running ports, one at a time, and refuses those it would harm."""

from __future__ import annotations

from collections.abc import Sequence
import dataclasses
import enum

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import iptables
from os_vif_internalport.host import rows
from os_vif_internalport.operate import nova_conf
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import conversion
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import reconcile
from os_vif_internalport.wiring import steps
from os_vif_internalport.wiring import survey


class Outcome(enum.Enum):
    CONVERTED = 'now {}'
    UNCHANGED = 'already {}'
    UNPLUGGED = 'not plugged at the moment, so skipped'


class Unhealthy(exception.Error):
    """The port has its new link, but something is wrong with it."""


class Refused(exception.Error):
    """The port was left as it is."""


@dataclasses.dataclass(frozen=True)
class Converter:
    host: host_.Host
    settings: conf.Settings
    to: identity.Kind
    agent_timeout_s: float

    def select(self, port_ids: Sequence[str]) -> list[identity.Identity]:
        """Return the named ports, or all. Half-converted ones come first."""
        found = survey.survey(self.host)
        known = {now.port.port_id for now in found}
        if unknown := [each for each in port_ids if each not in known]:
            raise exception.Error(
                f'this host has no hybrid port {", ".join(unknown)}: '
                '"internalport status" lists their ids'
            )
        found.sort(key=lambda now: not now.converting_to)
        return [
            now.port
            for now in found
            if not port_ids or now.port.port_id in port_ids
        ]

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
            reconcile.take(self.host, now.port, [first])
        except exception.AgentSilent as silence:
            raise Refused(f'{silence}, so no port is converted') from silence
        reconcile.take(self.host, now.port, rest)

    def _plan(self, now: observed.Observed) -> list[steps.Step]:
        if now.is_absent and not now.conflicts:
            # Unplugged since it was listed, or only our notes are left.
            return plan.unplug(now, self.settings.link_type)
        if now.kind is self.to and not now.converting_to:
            for problem in status.problems(now, iptables.read()):
                if problem.fault is not status.Fault.HALF_CONVERTED:
                    raise Refused(str(problem))
            return plan.tidy(now)
        if reason := self._reason_to_refuse(now):
            raise Refused(reason)
        wanted = now.as_wanted()
        assert wanted, 'An orphan is refused'
        wanted = dataclasses.replace(
            wanted,
            kind_if_new=now.converting_to or self.to,
            qos_type=self.settings.qos_type,
        )
        return conversion.convert(now, wanted, self.agent_timeout_s)

    def _reason_to_refuse(self, now: observed.Observed) -> str | None:
        firewall = iptables.read()
        if firewall.unseen_because:
            return f'it could not be guarded, as {firewall.unseen_because}'
        harmless = {status.Fault.HALF_CONVERTED, status.Fault.WRONG_DIRECTION}
        if now.converting_to:
            # The guard holds, and finishing restores the rules.
            harmless.add(status.Fault.UNFILTERED)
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
        if now.vlan in (None, rows.DEAD_VLAN):
            return 'it is unbound or disabled, so it is on no VLAN of its own'
        if self.to is identity.Kind.INTERNAL:
            return _reason_to_keep_veth(now)
        return None

    def _check(self, now: observed.Observed) -> None:
        found = status.problems(now, iptables.read())
        if not now.is_absent and (problem := next(found, None)):
            raise Unhealthy(str(problem))


def _reason_to_keep_veth(now: observed.Observed) -> str | None:
    if not nova_conf.uses_our_driver():
        return (
            f'compute_driver is not {nova_conf.DRIVER}, and stock '
            'nova-compute cannot start with an internal port'
        )
    if now.is_limited_by_tc:
        return (
            'its bandwidth limit would act the wrong way round. '
            + status.use_meters(now.port.qvo)
        )
    return None
