# SPDX-License-Identifier: Apache-2.0
"""What the flows of Neutron's agent tell of its extensions.

Its configuration would tell more, but Nova's container does not have that.
"""

from __future__ import annotations

import errno
import re

from os_vif_internalport.kernel import privileged

# With the Local IP extension, each guest's port gets a flow in this table.
_LOCAL_EGRESS_TABLE = 30
_BRIDGE = re.compile(r'\w[\w.-]{0,14}', re.ASCII)


@privileged.entrypoint
def has_local_ips(bridge: str, ovsdb_connection: str) -> bool:
    table = f'table={_LOCAL_EGRESS_TABLE}'
    return 'in_port=' in _flows(bridge, ovsdb_connection, table)


@privileged.entrypoint
def has_qos(bridge: str, ovsdb_connection: str) -> bool:
    """With that extension, the first table gives each packet a queue."""
    flows = _flows(bridge, ovsdb_connection, 'table=0')
    # As after a start of Open vSwitch, until the agent is back.
    if 'actions=' not in flows:
        raise OSError(errno.ENODATA, "Neutron's agent has written none yet")
    return 'set_queue' in flows


def _flows(bridge: str, ovsdb_connection: str, match: str) -> str:
    if not _BRIDGE.fullmatch(bridge):
        raise OSError(errno.EPERM, f'{bridge!r} cannot name a bridge')
    target = bridge
    # A bridge's socket lies beside the database's.
    if ovsdb_connection.startswith('unix:/'):
        target = f'{ovsdb_connection.rpartition("/")[0]}/{bridge}.mgmt'
    return privileged.run(
        *('ovs-ofctl', '--timeout=10', '--no-names'),
        *('--protocols=OpenFlow10,OpenFlow13', 'dump-flows', target),
        match,
    )
