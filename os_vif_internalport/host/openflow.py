# SPDX-License-Identifier: Apache-2.0
"""What the flows of Neutron's agent tell of its extensions.

Its configuration would tell more, but Nova's container does not have that.
"""

from __future__ import annotations

import errno

from os_vif_internalport.kernel import openflow
from os_vif_internalport.kernel import privileged

# With the Local IP extension, each guest's port gets a flow in this table.
_LOCAL_EGRESS_TABLE = 30


@privileged.entrypoint
def has_local_ips(bridge: str, ovsdb_connection: str) -> bool:
    table = f'table={_LOCAL_EGRESS_TABLE}'
    return 'in_port=' in openflow.flows(bridge, ovsdb_connection, table)


@privileged.entrypoint
def has_qos(bridge: str, ovsdb_connection: str) -> bool:
    """With that extension, the first table gives each packet a queue."""
    flows = openflow.flows(bridge, ovsdb_connection, 'table=0')
    # As after a start of Open vSwitch, until the agent is back.
    if 'actions=' not in flows:
        raise OSError(errno.ENODATA, "Neutron's agent has written none yet")
    return 'set_queue' in flows
