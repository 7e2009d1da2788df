# SPDX-License-Identifier: Apache-2.0
"""Keeps an inherited port's conntrack zone for it, and for no other port.

Neutron reads the live rules' zones at its start, by the ports' short ids, and
gives none of them out. But up to Neutron 26 it looks a port up by another part
of its id, and so moves it to a new zone, without its connections. And when it
runs out of zones, it takes back those of all ports that it does not know.
"""

from __future__ import annotations

from typing import Any

from oslo_log import log as logging

from os_vif_internalport.iptables.driver import inheritance
from os_vif_internalport.kernel import conntrack
from os_vif_internalport.neutron import privsep

LOG = logging.getLogger(__name__)

_HOOKS = ('_device_key', '_device_zone_map', '_free_zones_from_removed_ports')


def can_hook(manager: Any) -> bool:
    return all(hasattr(manager, name) for name in _HOOKS)


@privsep.entrypoint
def _empty(zone: int) -> None:
    conntrack.delete(each.name for each in conntrack.dump([zone]))


class Zones:
    def __init__(
        self, manager: Any, inherited: inheritance.Inheritance
    ) -> None:
        self._manager = manager
        self._inherited = inherited
        self._stock_free = manager._free_zones_from_removed_ports
        manager._free_zones_from_removed_ports = self._free

    def hand_over(self, short_id: str, port: dict[str, Any]) -> None:
        """Have Neutron go on with the zone that the port is in."""
        if zone := self._inherited.zone(short_id):
            key = self._manager._device_key(port)
            self._manager._device_zone_map[key] = zone

    def empty(self, short_id: str) -> None:
        """A later agent may give the zone to another port."""
        if not (zone := self._inherited.zone(short_id)):
            return
        try:
            _empty(zone)
        except (OSError, RuntimeError) as error:
            LOG.error('Zone %s keeps its connections: %s', zone, error)

    def _free(self) -> None:
        self._stock_free()
        for short_id in self._inherited.short_ids():
            if zone := self._inherited.zone(short_id):
                self._manager._device_zone_map[short_id] = zone
