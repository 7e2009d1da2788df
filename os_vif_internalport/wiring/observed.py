# SPDX-License-Identifier: Apache-2.0
"""A port as the host has it."""

from collections.abc import Iterable
from collections.abc import Mapping
import dataclasses

from os_vif_internalport.host import host as host_
from os_vif_internalport.host import links
from os_vif_internalport.host import notes
from os_vif_internalport.host import rows as rows_
from os_vif_internalport.wiring import identity

_ROW_TYPES = {identity.Kind.INTERNAL: 'internal', identity.Kind.VETH: 'system'}


@dataclasses.dataclass(frozen=True)
class Observed:
    """What belongs to the port. All else shows only in ``conflicts``."""

    port: identity.Identity
    bridge: links.Link | None = None
    #: The internal port's device.
    internal: links.Link | None = None
    #: The veth pair: its ``qvb`` end, then its ``qvo`` end.
    veth: tuple[links.Link, links.Link] | None = None
    rows: Mapping[identity.Kind, rows_.Row] = dataclasses.field(
        default_factory=dict
    )
    noted_kind: identity.Kind | None = None
    #: The port names that still have the QoS row that a plug gave them.
    qos_names: frozenset[str] = frozenset()
    has_ovs_bridge: bool = False
    has_guest: bool = False
    conflicts: tuple[str, ...] = ()

    @property
    def kind(self) -> identity.Kind | None:
        """The kind that the port must keep. A new port has none."""
        if len(self.rows) == 1:
            return next(iter(self.rows))
        if self.rows:
            return identity.Kind.VETH if self.veth else identity.Kind.INTERNAL
        return self.noted_kind or (identity.Kind.VETH if self.veth else None)

    @property
    def is_absent(self) -> bool:
        return not (self.bridge or self.veth or self.rows)


def observe(host: host_.Host, port: identity.Identity) -> Observed:
    names = (port.qvb, port.qvo)
    # Until ovs-vswitchd has caught up, rows and devices may disagree.
    host.ovsdb.settle()
    found_rows, note, qos_names, has_ovs_bridge = host.ovsdb.read(
        lambda api: (
            rows_.read(api, names, port.iface_id),
            notes.read(api, port.port_id),
            frozenset(name for name in names if rows_.has_qos(api, name)),
            rows_.has_bridge(api, port.ovs_bridge),
        )
    )
    found_links = links.read((port.linux_bridge, port.tap, *names))
    now = classify(port, found_rows, found_links)
    foreign = {row.name for row in found_rows if row not in now.rows.values()}
    return dataclasses.replace(
        now,
        noted_kind=next((k for k in identity.Kind if k == note), None),
        qos_names=qos_names - foreign,
        has_ovs_bridge=has_ovs_bridge,
    )


def classify(
    port: identity.Identity,
    found_rows: Iterable[rows_.Row],
    found_links: Mapping[str, links.Link],
) -> Observed:
    """Sort what was found into the port's own parts, and conflicts."""
    own_rows = {}
    conflicts = []
    for row in found_rows:
        owner = row.external_ids.get('iface-id', port.iface_id)
        if owner != port.iface_id:
            # Names hold only the start of an id, so the devices are that
            # port's too.
            conflict = f'the name {row.name} belongs to port {owner}'
            return Observed(port, conflicts=(conflict,))
        if kind := _kind_of(row, port):
            own_rows[kind] = row
        else:
            conflicts.append(
                f'the OVS port {row.name} on {row.bridge} is not its link, '
                'but has its name or its id'
            )

    bridge = found_links.get(port.linux_bridge)
    if bridge and bridge.kind != 'bridge':
        bridge = None
    qvb, qvo = found_links.get(port.qvb), found_links.get(port.qvo)
    veth = (qvb, qvo) if qvb and qvo and _is_pair(qvb, qvo) else None
    internal_row = own_rows.get(identity.Kind.INTERNAL)
    internal = qvb if qvb and _is_device_of(qvb, internal_row) else None
    tap = found_links.get(port.tap)
    conflicts += [
        f'the name {link.name} is held by a foreign {link.kind or "physical"} '
        'device'
        for link in found_links.values()
        if link not in (bridge, internal, tap, *(veth or ()))
    ]
    return Observed(
        port,
        bridge=bridge,
        internal=internal,
        veth=veth,
        rows=own_rows,
        has_guest=bool(bridge and tap and tap.master_index == bridge.index),
        conflicts=tuple(conflicts),
    )


def _kind_of(row: rows_.Row, port: identity.Identity) -> identity.Kind | None:
    for kind, row_type in _ROW_TYPES.items():
        if row.name == port.row_name(kind) != row.bridge:
            return kind if row.type == row_type else None
    return None


def _is_pair(qvb: links.Link, qvo: links.Link) -> bool:
    return qvb.kind == qvo.kind == 'veth' and qvb.peer_index == qvo.index


def _is_device_of(link: links.Link, row: rows_.Row | None) -> bool:
    if row is None:
        return False
    # On the userspace datapath, an internal port is a tap.
    kernel = row.datapath_type == 'system'
    return link.kind == ('openvswitch' if kernel else 'tun')
