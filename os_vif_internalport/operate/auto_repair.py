# SPDX-License-Identifier: Apache-2.0
"""What the watcher does that has to wait for Neutron's agent."""

from __future__ import annotations

from collections.abc import Callable

from oslo_log import log as logging

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport.host import switch
from os_vif_internalport.operate import convert
from os_vif_internalport.operate import repair
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import repair_plan
from os_vif_internalport.wiring import suitability
from os_vif_internalport.wiring import survey

LOG = logging.getLogger(__name__)


class AutoRepair:
    def __init__(
        self, settings: conf.Settings, is_over: Callable[[], bool]
    ) -> None:
        self._settings = settings
        self._host = settings.host()
        self._is_over = is_over
        #: Of the internal ports that were last seen, if there were any.
        self._bridge: str | None = None
        self._refusals: dict[str, str] = {}

    def has_unsuitable_host(self) -> bool:
        """Answer without a look at each port."""
        return bool(self._host_reason())

    def give_back_veths(self) -> None:
        """Convert each internal port that has stopped being suitable."""
        internal = [
            now
            for now in survey.survey(self._host)
            if now.kind is identity.Kind.INTERNAL
            and not (now.converting_to or now.port.is_trunk_parent)
        ]
        self._bridge = status.integration_bridge(internal)
        host_reason = self._host_reason()
        # A limit that acts the wrong way round is the most urgent.
        internal.sort(key=lambda now: not now.is_limited_by_tc)
        refusals = {}
        for now in internal:
            reason = suitability.of_port(now) or host_reason
            if reason and not self._is_over():
                refusals.update(self._convert(now.port, reason))
        self._refusals = refusals

    def ask_for_rules(self) -> None:
        """Have the agent load its tables anew, if they lead to no port.

        After a flush it would do so only at its next change, and until then
        the guard cuts every guest off.
        """
        bridges = switch.read(self._host.copy_ovsdb()).bridges
        if not any(bridge.has_live_controller for bridge in bridges):
            return
        repairer = repair.Repairer(
            self._host, self._settings, convert.AGENT_TIMEOUT_S
        )
        for port in repairer.select():
            now = port.now
            if (
                port.has(status.Fault.BLOCKED, status.Fault.UNFILTERED)
                and now.has_guest
                and repair_plan.can_refilter(now)
            ):
                LOG.warning("Neutron's rules are gone. Asking for them anew")
                repairer.repair(now.port)
                return

    def _host_reason(self) -> suitability.Reason | None:
        if self._bridge is None:
            return None
        reason = suitability.isolate_the_host() or suitability.of_host(
            self._host, self._bridge
        )
        return reason if reason and reason.is_certain else None

    def _convert(
        self, port: identity.Identity, reason: suitability.Reason
    ) -> dict[str, str]:
        converter = convert.Converter(
            self._host, self._settings, identity.Kind.VETH
        )
        try:
            outcome = converter.convert(port)
        except (convert.Refused, convert.Unhealthy) as error:
            if isinstance(error.__cause__, exception.AgentSilent):
                raise
            if self._refusals.get(port.port_id) != str(error):
                LOG.error('Port %s needs a veth: %s', port.port_id, error)
            return {port.port_id: str(error)}
        if outcome is convert.Outcome.CONVERTED:
            LOG.warning('Port %s got a veth, as %s', port.port_id, reason.text)
        return {}
