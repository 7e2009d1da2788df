# SPDX-License-Identifier: Apache-2.0
"""Why a port must have a veth: an internal port is less safe or right."""

from __future__ import annotations

import errno
from typing import NamedTuple

from os_vif_internalport.host import host as host_
from os_vif_internalport.host import isolation
from os_vif_internalport.host import network_managers
from os_vif_internalport.host import openflow
from os_vif_internalport.host import rows
from os_vif_internalport.host import switch
from os_vif_internalport.kernel import links
from os_vif_internalport.wiring import observed

# The agent's extension makes this bridge, and so a device, when it starts.
_TAP_AS_A_SERVICE = 'br-tap'


class Reason(NamedTuple):
    text: str
    #: What we only cannot rule out stops new internal ports, and undoes none.
    is_certain: bool = True


LIMITED = Reason(
    'it has a bandwidth limit, which would act the wrong way round on an '
    'internal port'
)
TRUNK = Reason(
    "it is a trunk's parent, whose link could never be converted back"
)


def of_port(now: observed.Observed) -> Reason | None:
    if now.port.is_trunk_parent:
        return TRUNK
    return LIMITED if now.is_limited_by_tc else None


def unseen(cause: object) -> Reason:
    return Reason(f'the firewall cannot be seen: {cause}', is_certain=False)


def not_isolated(cause: object) -> Reason:
    return Reason(f'nftables does not isolate the host from it: {cause}')


def isolate_the_host() -> Reason | None:
    try:
        isolation.load()
    except OSError as error:
        return not_isolated(error.strerror)
    return None


def of_network_managers() -> Reason | None:
    try:
        claims = '. '.join(network_managers.claims())
    except OSError as error:
        cause = f"a network manager's settings cannot be read: {error}"
        return Reason(cause, is_certain=False)
    return Reason(claims) if claims else None


def of_switch(host: host_.Host) -> Reason | None:
    if switch.offloads_to_hardware(host.ovsdb_connection, host.timeout_s):
        return Reason(
            'Open vSwitch has hw-offload=true, and so deletes the tc filters '
            'of an internal port'
        )
    return None


def of_host(host: host_.Host, ovs_bridge: str | None) -> Reason | None:
    """Without a bridge, the agent's extensions are not looked at."""
    return (
        of_network_managers()
        or of_switch(host)
        or (of_extensions(host, ovs_bridge) if ovs_bridge else None)
    )


def of_extensions(host: host_.Host, ovs_bridge: str) -> Reason | None:
    if links.index_of(_TAP_AS_A_SERVICE):
        return Reason(
            "Neutron's agent runs Tap-as-a-Service, which knows only veths"
        )
    try:
        if openflow.has_local_ips(ovs_bridge, host.ovsdb_connection):
            return Reason(
                "Neutron's agent runs the Local IP extension, whose flows "
                'miss the replies from an internal port'
            )
        # The host learns of a limit only once it is in force, so a veth for
        # just the limited ports would always come too late.
        if openflow.has_qos(ovs_bridge, host.ovsdb_connection):
            return Reason(
                "Neutron's agent runs the QoS extension, whose bandwidth "
                'limits would act the wrong way round on an internal port'
            )
    except OSError as error:
        if error.errno == errno.ENODATA and _is_cleaned_up(host, ovs_bridge):
            return None
        cause = f'the flows of {ovs_bridge} cannot be read: {error.strerror}'
        return Reason(cause, is_certain=False)
    return None


def _is_cleaned_up(host: host_.Host, ovs_bridge: str) -> bool:
    """Whether no port is bound, as after a boot with neutron-ovs-cleanup.

    Internal ports then look new, and must keep their kind. No port really is
    new, as Neutron binds none to a host whose agent has yet to start.
    """
    return all(
        row.tag in (None, rows.DEAD_VLAN)
        for row in rows.read_all(host.copy_ovsdb())
        if row.bridge == ovs_bridge
    )
