# SPDX-License-Identifier: Apache-2.0
"""A port as it should be."""

from __future__ import annotations

import dataclasses

from os_vif_internalport.host import rows
from os_vif_internalport.wiring import identity


@dataclasses.dataclass(frozen=True)
class Wanted:
    port: identity.Identity
    mac: str
    instance_id: str
    mtu: int
    datapath_type: str
    #: A port that the host knows keeps the kind that it has.
    kind_if_new: identity.Kind
    #: Start on the dead VLAN, until Neutron's agent has bound the port.
    isolate: bool
    qos_type: str | None
    #: Neutron's agent will bind and filter it, and until then it is closed.
    awaits_agent: bool = False

    def row(self, kind: identity.Kind) -> rows.NewRow:
        external_ids = {
            'iface-id': self.port.iface_id,
            'iface-status': 'active',
            'attached-mac': self.mac,
            'vm-uuid': self.instance_id,
        }
        if self.port.is_trunk_parent:
            # The agent cleans up a trunk by this, once the row is gone.
            external_ids['bridge_name'] = self.port.ovs_bridge
        internal = kind is identity.Kind.INTERNAL
        return rows.NewRow(
            name=self.port.row_name(kind),
            type='internal' if internal else '',
            external_ids=external_ids,
            mtu_request=self.mtu if internal else None,
            bridge=self.port.ovs_bridge,
            datapath_type=self.datapath_type,
            # The agent never lifts the dead VLAN on a trunk's bridge.
            isolated=self.isolate and not self.port.is_trunk_parent,
            # Only the kernel datapath has queueing disciplines.
            qos_type=self.qos_type if self.datapath_type == 'system' else None,
        )
