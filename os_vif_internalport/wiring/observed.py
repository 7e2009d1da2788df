# SPDX-License-Identifier: Apache-2.0
"""A port as the host has it."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Mapping
import dataclasses

from os_vif_internalport.host import host as host_
from os_vif_internalport.host import instances
from os_vif_internalport.host import notes
from os_vif_internalport.host import rows as rows_
from os_vif_internalport.kernel import links
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import wanted

_USUAL_MTU = 1500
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
    #: The same, while a conversion has renamed the first end.
    spare: tuple[links.Link, links.Link] | None = None
    rows: Mapping[identity.Kind, rows_.Row] = dataclasses.field(
        default_factory=dict
    )
    noted: notes.Notes = notes.Notes()
    has_probe: bool = False
    #: The port names that still have the QoS row that a plug gave them.
    qos_names: frozenset[str] = frozenset()
    has_ovs_bridge: bool = False
    #: The guest's device, if it is in the bridge or has lost it.
    tap: links.Link | None = None
    conflicts: tuple[str, ...] = ()
    #: Its instance was deleted, and Nova did not unplug it.
    is_abandoned: bool = False

    @property
    def kind(self) -> identity.Kind | None:
        """The kind that the port must keep. A new port has none."""
        if len(self.rows) == 1:
            return next(iter(self.rows))
        if self.rows:
            return identity.Kind.VETH if self.veth else identity.Kind.INTERNAL
        remembered = self.noted_kind or self.kept_kind
        return remembered or (identity.Kind.VETH if self.veth else None)

    @property
    def has_guest(self) -> bool:
        return self.tap is not None

    @property
    def noted_kind(self) -> identity.Kind | None:
        return _as_kind(self.noted.kind)

    @property
    def kept_kind(self) -> identity.Kind | None:
        return _as_kind(self.noted.kept_kind)

    @property
    def instance_id(self) -> str | None:
        return self.row.external_ids.get('vm-uuid') if self.row else None

    @property
    def converting_to(self) -> identity.Kind | None:
        return _as_kind(self.noted.converting_to)

    @property
    def pair(self) -> tuple[links.Link, links.Link] | None:
        return self.veth or self.spare

    @property
    def has_scaffold(self) -> bool:
        """Whether anything is here that only a change under way needs."""
        return bool(self.converting_to or self.spare or self.has_probe)

    @property
    def is_connected(self) -> bool:
        qvb = self.veth[0] if self.veth else self.internal
        return bool(qvb and qvb.up)

    @property
    def row(self) -> rows_.Row | None:
        return self.rows.get(self.kind) if self.kind else None

    @property
    def mtu(self) -> int | None:
        device = self.internal or (self.pair and self.pair[1]) or self.tap
        requested = self.row and self.row.mtu_request
        return requested or (device.mtu if device else None)

    @property
    def vlan(self) -> int | None:
        return self.row.tag if self.row else None

    @property
    def is_bound(self) -> bool:
        return self.vlan not in (None, rows_.DEAD_VLAN)

    @property
    def is_limited_by_tc(self) -> bool:
        return bool(self.row and self.row.is_limited_by_tc)

    @property
    def is_absent(self) -> bool:
        return not (self.bridge or self.pair or self.rows)

    @property
    def is_orphan(self) -> bool:
        """Whether it has no known owner, or nothing left to serve.

        A row alone is what a reboot of the host leaves of a departed guest.
        """
        is_in_use = self.bridge or self.tap or self.converting_to
        return self.is_abandoned or not (
            self.is_absent or (is_in_use and self.as_wanted())
        )

    def as_wanted(self) -> wanted.Wanted | None:
        """The port that its row describes, for those who have no VIF."""
        if self.row is None or self.kind is None:
            return None
        ids = self.row.external_ids
        mac = ids.get('attached-mac', self.noted.mac)
        if not mac:
            return None
        return wanted.Wanted(
            port=self.port,
            mac=mac,
            instance_id=self.instance_id or '',
            mtu=self.mtu or _USUAL_MTU,
            datapath_type=self.row.datapath_type,
            kind_if_new=self.kind,
            isolate=False,
            qos_type=None,
        )


def observe(host: host_.Host, port: identity.Identity) -> Observed:
    names = (port.qvb, port.qvo)
    # Until ovs-vswitchd has caught up, rows and devices may disagree.
    host.ovsdb.settle()
    found_rows, noted, qos_names, has_ovs_bridge = host.ovsdb.read(
        lambda api: (
            rows_.read(api, (*names, port.probe), port.iface_id),
            notes.read(api).get(port.port_id, notes.Notes()),
            frozenset(name for name in names if rows_.has_qos(api, name)),
            rows_.has_bridge(api, port.ovs_bridge),
        )
    )
    now = classify(port, found_rows, links.read(port.devices), noted)
    foreign = {row.name for row in found_rows if row not in now.rows.values()}
    return dataclasses.replace(
        with_instance(host, now),
        qos_names=qos_names - foreign,
        has_ovs_bridge=has_ovs_bridge,
    )


def with_instance(host: host_.Host, now: Observed) -> Observed:
    """Tell the port of a deleted instance from that of a stopped one."""
    # The agent puts a port that Neutron has deleted on the dead VLAN.
    if now.vlan != rows_.DEAD_VLAN or now.has_guest or now.converting_to:
        return now
    is_gone = instances.is_gone(host.instances_path, now.instance_id)
    return dataclasses.replace(now, is_abandoned=is_gone)


def classify(
    port: identity.Identity,
    found_rows: Iterable[rows_.Row],
    found_links: Mapping[str, links.Link],
    noted: notes.Notes,
) -> Observed:
    """Sort what was found into the port's own parts, and conflicts."""
    own_rows = {}
    conflicts = []
    has_probe = False
    for row in found_rows:
        owner = row.external_ids.get('iface-id')
        if (row.name, owner) == (port.probe, port.probe_id):
            has_probe = True
            continue
        if owner not in (port.iface_id, None):
            # Names hold only the start of an id, so the devices are that
            # port's too.
            conflict = f'the name {row.name} belongs to port {owner}'
            return Observed(port, conflicts=(conflict,))
        if owner and (kind := _kind_of(row, port)):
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
    veth = _pair(qvb, qvo)
    spare = _pair(found_links.get(port.spare), qvo)
    internal_row = own_rows.get(identity.Kind.INTERNAL)
    internal = qvb if qvb and _is_device_of(qvb, internal_row) else None
    tap = found_links.get(port.tap)
    conflicts += [
        f'the name {link.name} is held by a foreign {link.kind or "physical"} '
        'device'
        for link in found_links.values()
        if link not in (bridge, internal, tap, *(veth or spare or ()))
    ]
    return Observed(
        port,
        bridge=bridge,
        internal=internal,
        veth=veth,
        spare=spare,
        noted=noted,
        has_probe=has_probe,
        rows=own_rows,
        tap=tap if tap and _belongs_in(tap, bridge) else None,
        conflicts=tuple(conflicts),
    )


def _belongs_in(tap: links.Link, bridge: links.Link | None) -> bool:
    if tap.master_index is None:
        # libvirt raises a new tap only once it has put it in the bridge.
        return tap.up
    return bridge is not None and tap.master_index == bridge.index


def _kind_of(row: rows_.Row, port: identity.Identity) -> identity.Kind | None:
    for kind, row_type in _ROW_TYPES.items():
        if row.name == port.row_name(kind) != row.bridge:
            return kind if row.type == row_type else None
    return None


def _as_kind(text: str | None) -> identity.Kind | None:
    return next((kind for kind in identity.Kind if kind == text), None)


def _pair(
    one: links.Link | None, other: links.Link | None
) -> tuple[links.Link, links.Link] | None:
    if one and other and one.kind == 'veth' and one.peer_index == other.index:
        return one, other
    return None


def _is_device_of(link: links.Link, row: rows_.Row | None) -> bool:
    if row is None:
        return False
    # On the userspace datapath, an internal port is a tap.
    kernel = row.datapath_type == 'system'
    return link.kind == ('openvswitch' if kernel else 'tun')
