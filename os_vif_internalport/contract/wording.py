# SPDX-License-Identifier: Apache-2.0
"""Rules and packets, in an operator's words."""

from __future__ import annotations

from os_vif_internalport.contract import insight
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query


def port_range(protocol: int | None, ports: insight.PortRange | None) -> str:
    """As ``openstack security group rule list`` has it."""
    if ports is None:
        return ''
    first, last = ports
    if protocol not in protocols.ICMP.values():
        return f'{first}:{last}'
    code = f':code={first & 255}' if first == last else ''
    return f'type={first >> 8}{code}'


def service(protocol: int | None, ports: insight.PortRange | None) -> str:
    """Return something like "tcp 22" or "icmp type 8"."""
    if protocol is None:
        return 'any protocol'
    name = protocols.protocol_name(protocol)
    if ports is None:
        return name
    first, last = ports
    if protocol in protocols.ICMP.values():
        code = f' code {first & 255}' if first == last else ''
        return f'{name} type {first >> 8}{code}'
    return f'{name} {first}' if first == last else f'{name} {first} to {last}'


def party(rule: insight.Rule) -> str:
    if rule.remote_group_id:
        return f'members of group {rule.remote_group_id}'
    return str(rule.remote or 'anyone')


def rule(given: insight.Rule) -> str:
    is_inward = given.direction is query.Direction.INGRESS
    words = [
        f'{given.direction.value} IPv{given.version}',
        service(given.protocol, given.ports),
        f'{"from" if is_inward else "to"} {party(given)}',
    ]
    if given.source_ports:
        words.append('with source ports {} to {}'.format(*given.source_ports))
    if given.local:
        words.append(f'at {given.local}')
    owner = f'group {given.group_id}' if given.group_id else 'the port itself'
    return f'"{" ".join(words)}" of {owner}'
