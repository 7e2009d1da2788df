# SPDX-License-Identifier: Apache-2.0
"""A port's rows in OVSDB: reading them, and each change to them.

These run inside ``Ovsdb.read`` and ``Ovsdb.write``.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Mapping
import dataclasses
from typing import Any
import uuid

from os_vif_internalport.host import ovsdb

#: Neutron's agent drops all traffic on this VLAN.
DEAD_VLAN = 4095

# Stock os-vif marks a port's QoS row with an id that it derives from the
# port's name in this namespace. Either plugin must find the other's rows.
_QOS_NAMESPACE = uuid.UUID('68da264a-847f-42a8-8ab0-5e774aee3d95')

_SET_BY_AGENT = {
    'Port': ('external_ids', 'other_config', 'tag', 'trunks', 'vlan_mode'),
    'Interface': (
        'ingress_policing_burst',
        'ingress_policing_rate',
        'other_config',
    ),
}


@dataclasses.dataclass(frozen=True)
class Row:
    """An Interface, with its Port and what matters of its Bridge."""

    name: str
    type: str
    external_ids: Mapping[str, str]
    mtu_request: int | None
    ofport: int | None
    error: str | None
    tag: int | None
    bridge: str
    datapath_type: str
    #: It has a bandwidth limit that tc applies, and not an OpenFlow meter.
    is_limited_by_tc: bool

    @property
    def has_device(self) -> bool:
        return self.ofport is not None and self.ofport > 0


@dataclasses.dataclass(frozen=True)
class NewRow:
    name: str
    type: str
    external_ids: Mapping[str, str]
    bridge: str
    datapath_type: str
    mtu_request: int | None = None
    isolated: bool = False
    qos_type: str | None = None


def read(api: ovsdb.Api, names: Iterable[str], iface_id: str) -> list[Row]:
    """Return the rows that have one of these names, or this id."""
    interfaces = {api.named('Interface', name) for name in names} - {None}
    interfaces.update(filter(_is_no_patch, api.find('Interface', iface_id)))
    return [_row(each, *_holders(api, each)) for each in interfaces]


def read_all(api: ovsdb.Database) -> list[Row]:
    return [
        _row(interface, port, bridge)
        for bridge in api.root.bridges
        for port in bridge.ports
        for interface in filter(_is_no_patch, port.interfaces)
    ]


def has_qos(api: ovsdb.Api, name: str) -> bool:
    return bool(api.find('QoS', _qos_id(name)))


def has_bridge(api: ovsdb.Api, name: str) -> bool:
    return api.named('Bridge', name) is not None


def add(api: ovsdb.Api, txn: Any, row: NewRow) -> None:
    """Add a row, in place of any that has its name."""
    remove(api, txn, row.name)
    api.add_br(row.bridge, datapath_type=row.datapath_type).run_idl(txn)
    api.add_port(row.bridge, row.name, may_exist=False).run_idl(txn)
    interface = api.named('Interface', row.name)
    interface.type = row.type
    interface.external_ids = dict(row.external_ids)
    # OVS would undo an MTU that was set through netlink.
    interface.mtu_request = row.mtu_request or []
    port = api.named('Port', row.name)
    if row.isolated:
        port.tag = port.trunks = DEAD_VLAN
        port.vlan_mode = 'trunk'
    if row.qos_type:
        left_over = api.find('QoS', _qos_id(row.name))
        qos = left_over[0] if left_over else txn.insert(api.tables['QoS'])
        qos.type = row.qos_type
        qos.external_ids = {'id': _qos_id(row.name), '_type': row.qos_type}
        port.qos = qos


def replace(api: ovsdb.Api, txn: Any, old_name: str, row: NewRow) -> None:
    """Put a row in another's place, with all that the agent has set there."""
    old = {table: api.lookup(table, old_name) for table in _SET_BY_AGENT}
    kept = {}
    for table, columns in _SET_BY_AGENT.items():
        for column in columns:
            old[table].verify(column)
            kept[table, column] = getattr(old[table], column)
    ids = old['Interface'].external_ids | dict(row.external_ids)
    if old_name == row.name:
        kept['Port', 'qos'] = old['Port'].qos
        row = dataclasses.replace(row, qos_type=None)
    else:
        # The agent's flows, such as those against spoofing, match the ofport.
        ofports = old['Interface'].ofport
        kept['Interface', 'ofport_request'] = [n for n in ofports if n > 0]
    remove(api, txn, old_name)
    add(api, txn, dataclasses.replace(row, external_ids=ids))
    for (table, column), value in kept.items():
        setattr(api.named(table, row.name), column, value)


def update(api: ovsdb.Api, row: NewRow) -> None:
    """Set the ids and the MTU. What the agent has set stays."""
    interface = api.lookup('Interface', row.name)
    for key, value in row.external_ids.items():
        interface.setkey('external_ids', key, value)
    if row.mtu_request:
        interface.mtu_request = row.mtu_request


def disown(api: ovsdb.Api, name: str) -> None:
    """Make the agent ignore this row, and so its removal too."""
    api.lookup('Interface', name).delkey('external_ids', 'attached-mac')


def remove(api: ovsdb.Api, txn: Any, name: str) -> None:
    """Remove a row, if it is there."""
    api.del_port(name).run_idl(txn)


def remove_qos(api: ovsdb.Api, names: Iterable[str]) -> None:
    """Remove the QoS rows that a plug gave to ports of these names.

    OVSDB refuses this in the transaction that removes the ports.
    """
    for name in names:
        for qos in api.find('QoS', _qos_id(name)):
            qos.delete()


def remove_limits(api: ovsdb.Api, names: Iterable[str]) -> None:
    """Remove the QoS rows that the agent gave to ports of these names."""
    for name in names:
        for qos in api.find('QoS', name):
            for queue in qos.queues.values():
                queue.delete()
            qos.delete()


def remove_bridge_if_unused(api: ovsdb.Api, txn: Any, name: str) -> None:
    """Remove a bridge that has only its own port and patch ports left."""
    bridge = api.named('Bridge', name)
    if bridge is not None and all(
        interface.name == name or interface.type == 'patch'
        for port in bridge.ports
        for interface in port.interfaces
    ):
        bridge.verify('ports')
        api.del_br(name).run_idl(txn)


def _is_no_patch(interface: Any) -> bool:
    """A trunk's patch ports carry the id of its parent port."""
    return bool(interface.type != 'patch')


def _holders(api: ovsdb.Api, interface: Any) -> tuple[Any, Any]:
    # Only a bond's member has no Port of its own name.
    port = api.named('Port', interface.name) or next(
        port
        for port in api.tables['Port'].rows.values()
        if interface in port.interfaces
    )
    bridge = next(
        bridge
        for bridge in api.tables['Bridge'].rows.values()
        if port in bridge.ports
    )
    return port, bridge


def _row(interface: Any, port: Any, bridge: Any) -> Row:
    return Row(
        name=interface.name,
        type=interface.type or 'system',
        external_ids=interface.external_ids,
        mtu_request=_optional(interface.mtu_request),
        ofport=_optional(interface.ofport),
        error=_optional(interface.error),
        tag=_optional(port.tag),
        bridge=bridge.name,
        datapath_type=bridge.datapath_type or 'system',
        is_limited_by_tc=interface.ingress_policing_rate > 0
        or any(qos.queues for qos in port.qos),
    )


def _optional(column: list[Any]) -> Any:
    return column[0] if column else None


def _qos_id(name: str) -> str:
    return str(uuid.uuid5(_QOS_NAMESPACE, name))
