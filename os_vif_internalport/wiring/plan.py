# SPDX-License-Identifier: Apache-2.0
"""The steps between a port as observed and as wanted.

Nothing here touches the host. A healthy port needs no step, and wherever a
plan is cut short, the next one starts from what it left.
"""

from __future__ import annotations

from collections.abc import Iterator
import dataclasses

from os_vif_internalport.kernel import device_groups
from os_vif_internalport.kernel import links
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import steps
from os_vif_internalport.wiring import wanted as wanted_

_IPV6_MIN_MTU = 1280


def plug(now: observed.Observed, wanted: wanted_.Wanted) -> list[steps.Step]:
    return tidy(now) + wire(now, wanted)


def tidy(now: observed.Observed) -> list[steps.Step]:
    """Remove what is left of a change that is no longer under way."""
    plan = []
    if now.has_probe:
        plan.append(steps.remove_row(now.port.probe))
    if now.spare:
        plan.append(steps.delete(now.spare[0]))
    return plan


def remember(
    now: observed.Observed, kind: identity.Kind, link_type: identity.Kind
) -> list[steps.Step]:
    """Note a kind that the port would not get again if its row were lost."""
    kept = None if kind is link_type else kind
    return [] if kept is now.kept_kind else [steps.keep_kind(now.port, kept)]


def wire(now: observed.Observed, wanted: wanted_.Wanted) -> list[steps.Step]:
    kind = now.kind or wanted.kind_if_new
    link = _internal if kind is identity.Kind.INTERNAL else _veth
    plan = []
    # The kernel forgets a device's IPv6 settings while its MTU is too small
    # for IPv6, and turns IPv6 on when the MTU grows. The bridge's MTU follows
    # the link's, so the bridge comes last, and both are down until isolated.
    regains_ipv6 = any(
        device.mtu < _IPV6_MIN_MTU <= wanted.mtu for device in _devices(now)
    )
    if regains_ipv6:
        plan += [steps.set_down(device.name) for device in _devices(now)]
        now = _as_if_reset(now)
    plan += _bridge(now)
    plan += _without_other_kind(now, kind)
    plan += link(now, wanted)
    if regains_ipv6:
        # Or a guest's tap would hold the MTU down until the guest stops.
        plan.append(steps.set_mtu(now.port.linux_bridge, wanted.mtu))
    plan += bring_up(now.port.linux_bridge, now.bridge)
    if now.tap and now.tap.master_index is None:
        plan.append(steps.enslave(now.tap.name, now.port.linux_bridge))
    return plan


def unplug(
    now: observed.Observed, link_type: identity.Kind
) -> list[steps.Step]:
    port = now.port
    plan = []
    # The OVS port goes first, and takes an internal port's device with it.
    # Without its bridge, that device would join the host to the network.
    # A port in mid-change may have lost its rules, so it comes back isolated.
    is_notable = now.kind is not link_type or now.has_scaffold
    note = now.kind if is_notable or now.noted_kind else None
    if now.rows or now.kept_kind or note != now.noted_kind:
        names = [row.name for row in now.rows.values()]
        plan.append(steps.remove_port(port, names, note))
    if port.is_trunk_parent and now.has_ovs_bridge:
        plan.append(steps.remove_trunk_bridge(port.ovs_bridge))
    if now.has_probe:
        plan.append(steps.remove_row(port.probe))
    if now.pair:
        plan.append(steps.delete(now.pair[0]))
    if now.converting_to:
        plan.append(steps.end_conversion(port))
    if now.qos_names:
        plan.append(steps.remove_qos(sorted(now.qos_names)))
    # The bridge goes last: it is how we know that a port was hybrid.
    if now.bridge:
        plan.append(steps.delete(now.bridge))
    return plan


def _bridge(now: observed.Observed) -> Iterator[steps.Step]:
    if now.bridge is None:
        yield steps.add_bridge(now.port.linux_bridge)
    elif not now.bridge.is_plain_bridge:
        yield steps.configure_bridge(now.port.linux_bridge)


def _without_other_kind(
    now: observed.Observed, kind: identity.Kind
) -> Iterator[steps.Step]:
    for row_kind, row in now.rows.items():
        if row_kind is not kind:
            # The agent would take this row's removal for the port's, and
            # delete its firewall rules.
            if 'attached-mac' in row.external_ids:
                yield steps.disown_row(row.name)
            yield steps.remove_row(row.name)
    if now.veth and kind is identity.Kind.INTERNAL:
        yield steps.delete(now.veth[0])


def _internal(
    now: observed.Observed, wanted: wanted_.Wanted
) -> Iterator[steps.Step]:
    kind = identity.Kind.INTERNAL
    device = None if _needs_new_row(now, kind) else now.internal
    yield from _row(now, wanted, kind, device)
    yield from bring_up(now.port.qvb, device, into=now)


def _veth(
    now: observed.Observed, wanted: wanted_.Wanted
) -> Iterator[steps.Step]:
    port = now.port
    if now.veth is None:
        # The agent does not take a mended port up again. A trunk's parent need
        # not wait for that, as its bridge carries only its own subports.
        group = device_groups.TAKEN_UP if port.is_trunk_parent else 0
        yield steps.add_veth(port.qvb, port.qvo, wanted.mtu, group)
    for end in now.veth or ():
        if end.mtu != wanted.mtu:
            yield steps.set_mtu(end.name, wanted.mtu)
    qvb, qvo = map(_as_stock_has_it, now.veth or (None, None))
    yield from bring_up(port.qvb, qvb, into=now)
    yield from bring_up(port.qvo, qvo)
    yield from _row(now, wanted, identity.Kind.VETH, qvo)


def _row(
    now: observed.Observed,
    wanted: wanted_.Wanted,
    kind: identity.Kind,
    device: links.Link | None,
) -> Iterator[steps.Step]:
    if _needs_new_row(now, kind):
        # An untagged port is a trunk of every tenant's VLAN. The guest is
        # spared that if it is already running, whatever the setting.
        isolate = wanted.isolate or now.has_guest or bool(now.noted_kind)
        row = dataclasses.replace(wanted, isolate=isolate).row(kind)
        yield steps.add_row(now.port, row)
        return
    have, row = now.rows[kind], wanted.row(kind)
    if not (
        device
        and have.has_device
        and row.external_ids.items() <= have.external_ids.items()
        and row.mtu_request in (None, have.mtu_request)
    ):
        yield steps.update_row(now.port, row)


def _needs_new_row(now: observed.Observed, kind: identity.Kind) -> bool:
    row = now.rows.get(kind)
    return (
        row is None
        or row.bridge != now.port.ovs_bridge
        # The agent takes up a port only if it has this when it is added.
        or 'attached-mac' not in row.external_ids
    )


def bring_up(
    name: str,
    device: links.Link | None,
    into: observed.Observed | None = None,
) -> Iterator[steps.Step]:
    """Isolate, enslave, up. In any other order the host joins the network.

    ``device`` is None if an earlier step is about to make it.
    """
    if not (device and device.isolated):
        yield steps.isolate(name)
    if into and not (
        device and into.bridge and device.master_index == into.bridge.index
    ):
        yield steps.enslave(name, into.port.linux_bridge)
    if not (device and device.up):
        yield steps.set_up(name)


def _as_stock_has_it(end: links.Link | None) -> links.Link | None:
    """Stock does not isolate a veth, which is healthy while it is in use."""
    if end and end.up:
        return dataclasses.replace(end, isolated=True)
    return end


def _devices(now: observed.Observed) -> list[links.Link]:
    devices = (now.bridge, now.internal, *(now.veth or ()))
    return [device for device in devices if device]


def _as_if_reset(now: observed.Observed) -> observed.Observed:
    def reset(device: links.Link) -> links.Link:
        return dataclasses.replace(device, up=False, isolated=False)

    return dataclasses.replace(
        now,
        bridge=now.bridge and reset(now.bridge),
        internal=now.internal and reset(now.internal),
        veth=now.veth and (reset(now.veth[0]), reset(now.veth[1])),
    )
