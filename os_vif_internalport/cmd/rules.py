# SPDX-License-Identifier: Apache-2.0
"""``internalport rules``."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

from cliff import lister

from os_vif_internalport.cmd import app
from os_vif_internalport.cmd import host_command
from os_vif_internalport.cmd import seeing
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import wording

_COLUMNS = (
    'port',
    'security_group',
    'direction',
    'ethertype',
    'protocol',
    'port_range',
    'ip_range',
    'remote_group',
    'only_if',
    'connections',
)


class Rules(seeing.Command, lister.Lister):
    """List the rules that are in force, and how much each is used."""

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> host_command.Table:
        seen, rows = self.look(parsed_args), []
        self.remark(seen.firewall.rules_lack)
        for name, port_id in seen.ports.items():
            if aside := seen.rules_aside(name):
                self.remark(f'Port {port_id} {aside}')
            rows += [_row(port_id, rule) for rule in seen.firewall.rules(name)]
        if not host_command.is_for_programs(parsed_args):
            rows = [[*map(_cell, row)] for row in rows]
        return host_command.with_origin(_COLUMNS, rows, parsed_args)


def _row(port_id: str, rule: insight.Rule) -> Sequence[Any]:
    conditions = [f'guest {rule.local}'] * bool(rule.local)
    if rule.source_ports:
        conditions.append('source port {}:{}'.format(*rule.source_ports))
    return (
        port_id,
        rule.group_id,
        rule.direction.value,
        f'IPv{rule.version}',
        rule.protocol and protocols.protocol_name(rule.protocol),
        wording.port_range(rule.protocol, rule.ports) or None,
        rule.remote and str(rule.remote),
        rule.remote_group_id,
        ', '.join(conditions) or None,
        rule.connections,
    )


def _cell(value: object) -> object:
    if isinstance(value, int):
        return value
    return app.as_text(str(value or ''))
