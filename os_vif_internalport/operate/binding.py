# SPDX-License-Identifier: Apache-2.0
"""Waits until Neutron's agent has bound and filtered newly plugged ports.

The agent gives a port its VLAN first and its firewall rules second, so a
guest that is already attached is open in between, even with ``isolate_vif``.
"""

from collections.abc import Collection
import time

from os_vif_internalport.host import host as host_
from os_vif_internalport.host import iptables
from os_vif_internalport.host import ovsdb
from os_vif_internalport.host import rows
from os_vif_internalport.wiring import identity

_POLL_S = 0.2


def wait(
    host: host_.Host, port_ids: Collection[str], timeout_s: float
) -> bool:
    """Return False if time ran out. Return at once if no rule can be seen."""
    taps = {identity.device_name('tap', port_id) for port_id in port_ids}

    def are_bound(api: ovsdb.Api) -> bool:
        return all(
            row.tag not in (None, rows.DEAD_VLAN)
            for port_id in port_ids
            for row in rows.read(api, [], port_id)
        )

    if not port_ids or iptables.read().unseen_because:
        return True
    deadline = time.monotonic() + timeout_s
    # Until the new row is bound, any rules are the old row's, which the agent
    # may be about to delete.
    while not (
        host.ovsdb.read(are_bound) and taps <= iptables.read().filtered_taps
    ):
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_S)
    return True
