# SPDX-License-Identifier: Apache-2.0
"""Tries our driver on the installed Neutron, in a namespace of its own."""

from __future__ import annotations

import tempfile
from typing import Any

from oslo_concurrency import lockutils

from os_vif_internalport import names
from os_vif_internalport.contract import verdict
from os_vif_internalport.iptables.audit import auditor
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.iptables.driver import indexed
from os_vif_internalport.kernel import namespaces
from os_vif_internalport.kernel import privileged
from os_vif_internalport.kernel import xtables
from os_vif_internalport.neutron import standalone

_GROUP = '00000000-0000-4000-8000-000000000000'
_PORT_IDS = [f'{n}0000000-0000-4000-8000-000000000000' for n in range(9)]


def objections() -> list[str]:
    """Return what is wrong. This thread stays in there."""
    namespaces.leave_the_host()
    standalone.work_without_agent()
    with tempfile.TemporaryDirectory() as folder:
        lockutils.set_defaults(folder)
        _filter_ports(indexed.IndexedHybridFirewallDriver())

    saved = {
        version: xtables.save(program)
        for version, program in snapshot.PROGRAMS.items()
    }
    sees_bridges = dict.fromkeys(saved, True)
    found = auditor.Iptables(
        snapshot.read(saved, privileged.run('ipset', 'save'), sees_bridges)
    )
    if found.layout is not verdict.Layout.INDEXED:
        return [f'the rules would stay flat: {found.flat_because}']
    for port_id in _PORT_IDS:
        port = names.Port.of_short_id(names.short_id(port_id))
        if not (judged := found.judge(port)).is_sound:
            cause = judged.reason or 'it finds no rules'
            return [f'the audit would not call a port filtered: {cause}']
    return []


def _filter_ports(driver: Any) -> None:
    """Have a port of each kind for which Neutron writes other rules."""
    versions = ('IPv4', 'IPv6')
    rules = [{'direction': 'egress', 'ethertype': each} for each in versions]
    rules += [
        {'direction': 'ingress', 'ethertype': each, 'remote_group_id': _GROUP}
        for each in versions
    ]
    ports: list[dict[str, Any]] = [
        {
            'device': port_id,
            'device_owner': 'compute:nova',
            'network_id': f'network{number % 2}',
            'mac_address': f'fa:16:3e:00:00:0{number}',
            'fixed_ips': [f'192.0.2.1{number}', f'2001:db8::1{number}'],
            'security_groups': [_GROUP],
        }
        for number, port_id in enumerate(_PORT_IDS)
    ]
    trusted, insecure, paired = ports[:3]
    insecure['port_security_enabled'] = False
    paired['allowed_address_pairs'] = [
        {'mac_address': 'fa:16:3e:00:01:00', 'ip_address': '198.51.100.0/24'}
    ]
    members = {
        'IPv4': [('192.0.2.13', None)],
        'IPv6': [('2001:db8::13', None)],
    }
    with driver.defer_apply():
        driver.update_security_group_rules(_GROUP, rules)
        driver.update_security_group_members(_GROUP, members)
        driver.process_trusted_ports([trusted['device']])
        for port in ports[1:]:
            driver.prepare_port_filter(port)
