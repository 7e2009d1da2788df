# SPDX-License-Identifier: Apache-2.0
"""Reads an os-vif VIF, and refuses one that could not be wired."""

from __future__ import annotations

from typing import Any

from os_vif import objects

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport.kernel import links
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import wanted as wanted_

# What the kernel allows on an Ethernet device.
_MIN_MTU = 68
_MAX_MTU = 65535

_AWAITS_AGENT = 'internalport_awaits_agent'


def await_agent(vif: objects.vif.VIFBase) -> None:
    """Have the plug keep a port closed until Neutron's agent takes it up.

    Only Nova's driver knows that there is an agent, and a VIF has no field
    for that.
    """
    setattr(vif, _AWAITS_AGENT, True)


def is_hybrid(vif: objects.vif.VIFBase) -> bool:
    return isinstance(vif, objects.vif.VIFBridge)


def identify(vif: objects.vif.VIFBase) -> identity.Identity:
    """Return what it takes to find the port on the host."""
    if not isinstance(
        vif, (objects.vif.VIFBridge, objects.vif.VIFOpenVSwitch)
    ):
        raise _not_hybrid(vif)
    profile = _required(vif, 'port_profile', 'port profile')
    if not isinstance(profile, objects.vif.VIFPortProfileOpenVSwitch):
        raise exception.InvalidVIF(
            f'its port profile is a {type(profile).__name__}, '
            'not a VIFPortProfileOpenVSwitch'
        )
    port_id = _required(vif, 'id', 'id')
    network = _required(vif, 'network', 'network')
    # A VIFOpenVSwitch has a bridge_name too, but that one is br-int.
    linux_bridge = _optional(vif, 'bridge_name') if is_hybrid(vif) else None
    port = identity.Identity(
        port_id=port_id,
        iface_id=_required(profile, 'interface_id', 'interface id'),
        ovs_bridge=_required(network, 'bridge', 'bridge in its network'),
        linux_bridge=linux_bridge or identity.device_name('qbr', port_id),
    )
    usual = identity.device_name('qbr', port_id)
    if not links.NAME.fullmatch(usual) or port.linux_bridge != usual:
        raise exception.InvalidVIF(
            f'{port.linux_bridge!r} cannot name a device of ours: it should '
            'be "qbr" and the start of a port\'s UUID'
        )
    return port


def wanted(
    vif: objects.vif.VIFBase,
    instance: objects.instance_info.InstanceInfo,
    settings: conf.Settings,
) -> wanted_.Wanted:
    """Return the port as it should be once it is plugged."""
    if not is_hybrid(vif):
        raise _not_hybrid(vif)
    port = identify(vif)
    mtu = _optional(vif.network, 'mtu') or settings.default_mtu
    if not _MIN_MTU <= mtu <= _MAX_MTU:
        raise exception.InvalidVIF(
            f'its MTU of {mtu} is not between {_MIN_MTU} and {_MAX_MTU}'
        )
    datapath_type = _optional(vif.port_profile, 'datapath_type') or 'system'
    awaits_agent = getattr(vif, _AWAITS_AGENT, False)
    return wanted_.Wanted(
        port=port,
        mac=str(_required(vif, 'address', 'MAC address')),
        instance_id=_required(instance, 'uuid', 'instance uuid'),
        mtu=mtu,
        datapath_type=datapath_type,
        kind_if_new=settings.link_type,
        isolate=settings.isolate_vif or awaits_agent,
        qos_type=settings.qos_type,
        awaits_agent=awaits_agent,
    )


def _not_hybrid(vif: objects.vif.VIFBase) -> exception.InvalidVIF:
    return exception.InvalidVIF(
        f'it is a {type(vif).__name__}, and a hybrid port is a VIFBridge'
    )


def _optional(obj: Any, field: str) -> Any:
    # Reading an unset field of a versioned object raises.
    return getattr(obj, field) if field in obj else None


def _required(obj: Any, field: str, label: str) -> Any:
    value = _optional(obj, field)
    if value is None or value == '':
        raise exception.InvalidVIF(f'the VIF has no {label}')
    return value
