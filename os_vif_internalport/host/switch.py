# SPDX-License-Identifier: Apache-2.0
"""Open vSwitch as a whole."""

from __future__ import annotations

import dataclasses

from os_vif_internalport.host import ovsdb


@dataclasses.dataclass(frozen=True)
class Bridge:
    name: str
    datapath_type: str
    has_datapath: bool
    #: Neutron's agent is the OpenFlow controller of its bridges.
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
                has_live_controller=any(
                    controller.is_connected for controller in bridge.controller
                ),
            )
            for bridge in api.root.bridges
        ),
    )
