# SPDX-License-Identifier: Apache-2.0
"""``firewall_driver = iptables_hybrid_indexed``.

Neutron's own driver writes the rules. Just before they are loaded, we arrange
them as lookups, and prove that this changes nothing. If anything is amiss,
they are loaded as Neutron wrote them.

What Neutron's rules do not accept on a hybrid port's bridge is dropped.
"""

from __future__ import annotations

from collections.abc import Iterable
import functools
import re
from typing import Any

import netaddr
from neutron.agent.linux import iptables_firewall
from oslo_config import cfg
from oslo_log import log as logging

from os_vif_internalport import names
from os_vif_internalport.iptables.driver import guard
from os_vif_internalport.iptables.driver import inheritance
from os_vif_internalport.iptables.driver import loader
from os_vif_internalport.iptables.driver import marker
from os_vif_internalport.iptables.driver import shortcut
from os_vif_internalport.iptables.driver import vlan_guard
from os_vif_internalport.iptables.driver import zones
from os_vif_internalport.kernel import links

LOG = logging.getLogger(__name__)

_NOT_HOOKED = 'the IptablesManager of this Neutron is not as expected'
_FILTERED_TAP = re.compile(r'--physdev-out tap([-0-9a-f]{11}) ')


class IndexedHybridFirewallDriver(
    iptables_firewall.OVSHybridIptablesFirewallDriver  # type: ignore[misc]
):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Through Neutron's public interface, so these stand if no hook runs.
        marker.add(self.iptables, _NOT_HOOKED)
        # Without security groups, the agent gives no port any rules.
        is_guarded = cfg.CONF.SECURITYGROUP.enable_security_group
        if is_guarded:
            guard.add(self.iptables)
            self._guard_vlans()
        self._inherited = inheritance.Inheritance({}, self.iptables.wrap_name)
        self._zones: zones.Zones | None = None
        if not loader.can_hook(self.iptables):
            LOG.error('The rules stay flat: %s', _NOT_HOOKED)
            return
        hooks = loader.Loader(self.iptables, self._addresses)
        hooks.set_guard(is_guarded)
        self._inherited = hooks.inherited
        if zones.can_hook(self.ipconntrack):
            self._zones = zones.Zones(self.ipconntrack, self._inherited)
        else:
            LOG.error("This Neutron's conntrack manager is not as expected")

    def prepare_port_filter(self, port: dict[str, Any]) -> Any:
        vlan_guard.take_up([port['device']])
        short_id = names.short_id(port['device'])
        if self._zones:
            self._zones.hand_over(short_id, port)
        self._inherited.release(short_id)
        return super().prepare_port_filter(port)

    def process_trusted_ports(self, port_ids: Iterable[str]) -> None:
        vlan_guard.take_up([*port_ids])
        for port_id in port_ids:
            self._forget(names.short_id(port_id))
        super().process_trusted_ports(port_ids)

    def remove_trusted_ports(self, port_ids: Iterable[str]) -> None:
        # The agent calls this for each removed port that is not in ``ports``.
        for port_id in port_ids:
            self._forget(names.short_id(port_id))
        super().remove_trusted_ports(port_ids)

    def filter_defer_apply_off(self) -> None:
        for short_id in self._inherited.short_ids():
            if not _has_device(short_id):
                self._forget(short_id)
        super().filter_defer_apply_off()

    def update_port_filter(self, port: dict[str, Any]) -> Any:
        # Stock ignores a port that the agent skipped when it came, and so
        # leaves it open. Here it would stay closed, with no way to mend it.
        port_id = port['device']
        if port_id not in self.ports and _has_device(names.short_id(port_id)):
            return self.prepare_port_filter(port)
        return super().update_port_filter(port)

    def _guard_vlans(self) -> None:
        try:
            # A trunk that the agent before this one has taken up goes on.
            rules = '\n'.join(self.iptables.get_rules_for_table('filter'))
            vlan_guard.take_up([*{*_FILTERED_TAP.findall(rules)}])
            vlan_guard.load()
        except OSError as error:
            LOG.error(
                "A new port sees other tenants' VLANs until it is bound, as "
                "nftables' bridge family cannot be used: %s",
                error,
            )

    def _forget(self, short_id: str) -> None:
        if self._zones:
            self._zones.empty(short_id)
        self._inherited.release(short_id)

    def _addresses(self, version: int) -> shortcut.Addresses:
        found = {}
        for port_id, port in self.ports.items():
            pairs = port.get('allowed_address_pairs') or ()
            texts = [*port['fixed_ips'], *(p['ip_address'] for p in pairs)]
            packed = (_single_address(text, version) for text in texts)
            tap = iptables_firewall.get_hybrid_port_name(port_id)
            found[tap] = [each for each in dict.fromkeys(packed) if each]
        return found


def _has_device(short_id: str) -> bool:
    """A stopped guest has no tap, and a port that is being mended no qvb."""
    return any(links.index_of(kind + short_id) for kind in ('qvb', 'tap'))


@functools.lru_cache(maxsize=2**14)
def _single_address(text: str, version: int) -> bytes | None:
    """Read it as Neutron does. It is only a hint, so none is no fault."""
    try:
        network = netaddr.IPNetwork(text)
    except (netaddr.AddrFormatError, ValueError):
        return None
    is_hint = network.version == version and network.size == 1
    return network.ip.packed if is_hint else None
