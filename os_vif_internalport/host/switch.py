# SPDX-License-Identifier: Apache-2.0
"""Open vSwitch as a whole."""

from __future__ import annotations

import dataclasses

from os_vif_internalport import waiting
from os_vif_internalport.host import ovsdb
from os_vif_internalport.host import ovsdb_copy

# ovs-vswitchd tells OVSDB of a connection only with its statistics, every 5 s.
_REPORTED_WITHIN_S = 6


@dataclasses.dataclass(frozen=True)
class Bridge:
    name: str
    datapath_type: str
    has_datapath: bool
    #: Neutron's agent is the OpenFlow controller of its bridges.
    has_controller: bool
    #: As of ovs-vswitchd's last report.
    has_live_controller: bool


@dataclasses.dataclass(frozen=True)
class Switch:
    version: str | None
    bridges: tuple[Bridge, ...]


def read(api: ovsdb.Database) -> Switch:
    return Switch(
        version=next(iter(api.root.ovs_version), None),
        bridges=tuple(
            Bridge(
                name=bridge.name,
                datapath_type=bridge.datapath_type or 'system',
                has_datapath=bool(bridge.datapath_id),
                has_controller=bool(bridge.controller),
                has_live_controller=any(
                    controller.is_connected for controller in bridge.controller
                ),
            )
            for bridge in api.root.bridges
        ),
    )


def offloads_to_hardware(address: str, timeout_s: float) -> bool:
    wanted = {'Open_vSwitch': 'other_config'}
    settings = ovsdb_copy.take(address, timeout_s, wanted).root.other_config
    # Open vSwitch reads it in any case, too.
    return bool(settings.get('hw-offload', '').lower() == 'true')


def is_controlled(database: ovsdb.Ovsdb, bridge: Bridge) -> bool:
    """Whether a controller is connected, even one that has only just come."""

    def is_reported() -> bool:
        return any(
            now.name == bridge.name and now.has_live_controller
            for now in database.read(read).bridges
        )

    return bridge.has_controller and waiting.until(
        is_reported, _REPORTED_WITHIN_S, poll_s=0.2
    )
