# SPDX-License-Identifier: Apache-2.0
"""Asks Neutron's server about ports, with nova-compute's own credentials."""

from collections.abc import Mapping
from collections.abc import Sequence
from typing import Any

from nova import context
from nova.network import neutron

# The ids go in the URL, whose length is limited.
_BATCH = 100
_FIELDS = [
    'id',
    'admin_state_up',
    'binding:host_id',
    'binding:profile',
    'binding:vif_type',
]


def wanted_on(host: str, port_ids: Sequence[str]) -> set[str]:
    """Return those of the ports that this host's agent should bring up."""
    client = neutron.get_client(context.get_admin_context(), admin=True)
    found = []
    for start in range(0, len(port_ids), _BATCH):
        batch = port_ids[start : start + _BATCH]
        found += client.list_ports(id=batch, fields=_FIELDS)['ports']
    return {port['id'] for port in found if is_wanted_on(host, port)}


def is_wanted_on(host: str, port: Mapping[str, Any]) -> bool:
    profile = port.get('binding:profile') or {}
    return bool(
        port['admin_state_up']
        and port['binding:host_id'] == host
        and port['binding:vif_type'] == 'ovs'
        and profile.get('migrating_to') in (None, host)
    )
