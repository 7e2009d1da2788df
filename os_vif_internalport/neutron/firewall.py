# SPDX-License-Identifier: Apache-2.0
"""``firewall_driver = iptables_hybrid_indexed``.

Neutron's own driver writes the rules. Just before they are loaded, we arrange
them as lookups, and prove that this changes nothing. If anything is amiss,
they are loaded as Neutron wrote them.

A chain that no packet meets says which it was, in the comment of its one rule.
"""

import inspect
import ipaddress
import re
from typing import Any

from neutron.agent.linux import iptables_firewall
from oslo_log import log as logging

from os_vif_internalport.neutron import shortcut
from os_vif_internalport.neutron import table as table_

LOG = logging.getLogger(__name__)

_MARKER = 'x-state'
_INDEXED = 'internalport: indexed'
_FLAT = 'internalport: flat: '
_NOT_HOOKED = f'{_FLAT}the IptablesManager of this Neutron is not as expected'
# iptables allows 255 characters.
_MAX_REASON = 200

_HOOKS = {
    '_apply_synchronized': [],
    '_modify_rules': ['current_lines', 'table', 'table_name'],
}


class IndexedHybridFirewallDriver(
    iptables_firewall.OVSHybridIptablesFirewallDriver  # type: ignore[misc]
):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        manager = self.iptables
        # Through Neutron's public interface, so this stands if no hook runs.
        for tables in (manager.ipv4, manager.ipv6):
            for name in table_.GROWING.keys() & tables.keys():
                tables[name].add_chain(_MARKER)
                tables[name].add_rule(_MARKER, _comment(_NOT_HOOKED))
        if all(_takes(manager, name, _HOOKS[name]) for name in _HOOKS):
            _Hooks(self)
        else:
            LOG.error('%s', _NOT_HOOKED)


class _Hooks:
    def __init__(self, driver: IndexedHybridFirewallDriver) -> None:
        self._driver = driver
        manager = driver.iptables
        self._wrap_name = manager.wrap_name
        self._refusal: str | None = None
        self._proven: dict[object, Any] = {}
        self._stock_apply = manager._apply_synchronized
        self._stock_modify = manager._modify_rules
        manager._apply_synchronized = self._apply
        manager._modify_rules = self._modify

    def _apply(self) -> Any:
        self._proven.clear()
        # Twice, or a busy lock would leave the rules flat until they change.
        for _ in range(2):
            try:
                return self._stock_apply()
            except RuntimeError as error:
                cause = str(error)[-150:]
        self._refusal = f'iptables refused the index: {cause}'
        try:
            return self._stock_apply()
        finally:
            self._refusal = None

    def _modify(
        self, current_lines: list[str], table: Any, table_name: str
    ) -> list[str]:
        lines: list[str] = self._stock_modify(current_lines, table, table_name)
        if table_name not in table_.GROWING:
            return lines
        if not (reason := self._refusal):
            try:
                is_ipv4 = table is self._driver.iptables.ipv4[table_name]
                addresses = self._addresses(4 if is_ipv4 else 6)
                lines = table_.indexed(
                    lines, table_name, self._wrap_name, addresses, self._proven
                )
            except Exception as error:
                reason = str(error) or repr(error)
        state = _INDEXED
        if reason:
            LOG.error('The table %s stays flat: %s', table_name, reason)
            state = _FLAT + re.sub(r'[^\w+:,.-]+', ' ', reason, flags=re.A)
        marker = f'-A {self._wrap_name}-{_MARKER} '
        return [
            marker + _comment(state) if line.startswith(marker) else line
            for line in lines
        ]

    def _addresses(self, version: int) -> shortcut.Addresses:
        found = {}
        for port_id, port in self._driver.ports.items():
            pairs = port.get('allowed_address_pairs') or ()
            texts = [*port['fixed_ips'], *(p['ip_address'] for p in pairs)]
            networks = (ipaddress.ip_network(t, strict=False) for t in texts)
            found[iptables_firewall.get_hybrid_port_name(port_id)] = [
                each.network_address
                for each in dict.fromkeys(networks)
                if each.version == version and each.num_addresses == 1
            ]
        return found


def _comment(text: str) -> str:
    return f'-m comment --comment "{text[:_MAX_REASON]}"'


def _takes(manager: Any, method: str, parameters: list[str]) -> bool:
    found = getattr(manager, method, None)
    return callable(found) and parameters == [
        *inspect.signature(found).parameters
    ]
