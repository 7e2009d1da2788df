# SPDX-License-Identifier: Apache-2.0
"""A host's trunks, as Neutron's agent has wired them in OVSDB.

Each has a bridge of its own. On it are the parent's link, and for each subport
a patch port that bears the VLAN id by which the guest knows it.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping
from collections.abc import Sequence
from typing import Any
from typing import NamedTuple

BRIDGE_PREFIX, SUBPORT_PREFIX = 'tbr-', 'spt-'


class Subport(NamedTuple):
    port_id: str
    #: None while it is being wired, and so has none of its own.
    vlan: int | None


#: By the id of each parent.
Trunks = Mapping[str, Sequence[Subport]]


def read(root: Any) -> dict[str, list[Subport]]:
    """``root`` is the one row of the Open_vSwitch table."""
    found = {}
    for bridge in root.bridges:
        if bridge.name.startswith(BRIDGE_PREFIX):
            found.update(_on(bridge))
    return found


def _on(bridge: Any) -> dict[str, list[Subport]]:
    parents, vlans = set(), {}
    for port in bridge.ports:
        for interface in port.interfaces:
            if port_id := interface.external_ids.get('iface-id'):
                if port.name.startswith(SUBPORT_PREFIX):
                    vlans[port_id] = port.tag[0] if port.tag else 0
                else:
                    parents.add(port_id)
    users = collections.Counter(vlans.values())
    subports = [
        Subport(port_id, vlan if vlan and users[vlan] == 1 else None)
        for port_id, vlan in sorted(vlans.items())
    ]
    return dict.fromkeys(parents, subports)
