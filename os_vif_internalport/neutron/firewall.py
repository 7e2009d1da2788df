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
import socket
from typing import Any

import netaddr
from neutron.agent.linux import iptables_firewall
from oslo_config import cfg
from oslo_log import log as logging

from os_vif_internalport.neutron import guard
from os_vif_internalport.neutron import loader
from os_vif_internalport.neutron import marker
from os_vif_internalport.neutron import shortcut
from os_vif_internalport.neutron import vlan_guard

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
        if not loader.can_hook(self.iptables):
            LOG.error('The rules stay flat: %s', _NOT_HOOKED)
            return
        hooks = loader.Loader(self.iptables, self._addresses, self._has_ports)
        hooks.set_guard(is_guarded)

    def prepare_port_filter(self, port: dict[str, Any]) -> Any:
        vlan_guard.take_up([port['device']])
        return super().prepare_port_filter(port)

    def process_trusted_ports(self, port_ids: Iterable[str]) -> None:
        vlan_guard.take_up([*port_ids])
        super().process_trusted_ports(port_ids)

    def update_port_filter(self, port: dict[str, Any]) -> Any:
        # Stock ignores a port that the agent skipped when it came, and so
        # leaves it open. Here it would stay closed, with no way to mend it.
        if port['device'] not in self.ports and _exists(
            self._get_br_device_name(port)
        ):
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

    def _has_ports(self) -> bool:
        return bool(self.ports or self.trusted_ports)

    def _addresses(self, version: int) -> shortcut.Addresses:
        found = {}
        for port_id, port in self.ports.items():
            pairs = port.get('allowed_address_pairs') or ()
            texts = [*port['fixed_ips'], *(p['ip_address'] for p in pairs)]
            packed = (_single_address(text, version) for text in texts)
            tap = iptables_firewall.get_hybrid_port_name(port_id)
            found[tap] = [each for each in dict.fromkeys(packed) if each]
        return found


def _exists(device: str) -> bool:
    try:
        socket.if_nametoindex(device)
    except OSError:
        return False
    return True


@functools.lru_cache(maxsize=2**14)
def _single_address(text: str, version: int) -> bytes | None:
    """Read it as Neutron does. It is only a hint, so none is no fault."""
    try:
        network = netaddr.IPNetwork(text)
    except (netaddr.AddrFormatError, ValueError):
        return None
    is_hint = network.version == version and network.size == 1
    return network.ip.packed if is_hint else None
