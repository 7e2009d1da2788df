# SPDX-License-Identifier: Apache-2.0
"""Which checks there are, under the names that scripts know them by."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from os_vif_internalport import exception
from os_vif_internalport.operate.checks import facts
from os_vif_internalport.operate.checks import filtering
from os_vif_internalport.operate.checks import linking
from os_vif_internalport.operate.checks import removal
from os_vif_internalport.operate.checks import services


class Check(NamedTuple):
    name: str
    look: Callable[[facts.Facts], facts.Finding]
    #: A host is not well unless this can be seen.
    must_be_known: bool = False

    def run(self, seen: facts.Facts) -> facts.Finding:
        try:
            return self.look(seen)
        except facts.Unseen as reason:
            return facts.Finding(facts.Result.UNKNOWN, str(reason))
        except exception.HostError as error:
            return facts.failed(str(error))

    def objects_to(self, finding: facts.Finding) -> bool:
        is_unknown = finding.result is facts.Result.UNKNOWN
        return finding.result is facts.Result.FAILED or (
            is_unknown and self.must_be_known
        )


# The helper comes first, as it has to start before any thread does.
_ACCESS = (
    Check('privsep', services.helper_starts),
    Check('ovsdb', services.switch_answers),
)
FOR_THE_FIREWALL = (
    *_ACCESS,
    Check('datapath', services.datapath_works),
    Check('agent', services.agent_is_connected),
    Check('firewall', filtering.firewall_is_hybrid, must_be_known=True),
    Check('firewall_index', filtering.driver_is_in_force),
    Check('bridge_filtering', filtering.bridges_are_filtered),
    Check('security_groups', filtering.no_port_is_open, must_be_known=True),
    Check('logging', filtering.logs_can_be_served),
    Check('ports', linking.ports_are_healthy),
)
FOR_SWITCHING = (
    *FOR_THE_FIREWALL,
    Check('locks', services.locks_work),
    Check('silence', linking.host_is_isolated),
    Check('network_manager', linking.no_manager_claims_devices),
    Check('agent_extensions', linking.agent_suits_internal_ports),
    Check('hardware_offload', linking.switch_suits_internal_ports),
    Check('bandwidth_limits', linking.limits_hold),
)
FOR_SWITCHED = (
    *FOR_SWITCHING,
    Check('running_driver', services.our_driver_runs),
)
FOR_UNINSTALLING = (
    *_ACCESS,
    Check('links', removal.links_are_veths, must_be_known=True),
    Check('compute_driver', removal.nova_is_stock),
    Check('firewall_driver', removal.firewall_is_stock),
)
