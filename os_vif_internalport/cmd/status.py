# SPDX-License-Identifier: Apache-2.0
"""``internalport status``."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
import contextlib
from typing import Any

from cliff import lister

from os_vif_internalport import exception
from os_vif_internalport import names
from os_vif_internalport.cmd import app
from os_vif_internalport.cmd import host_command
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import suitability

_COLUMNS = ('port', 'instance', 'link', 'mtu', 'vlan', 'problems')


class Status(host_command.Command, lister.Lister):
    """List the hybrid ports, and what is wrong with them."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for option, what in (
            ('--port', host_command.PORT_HELP),
            ('--instance', "an instance's id"),
        ):
            host_command.add_list(parser, option, 'ID', what, 'all')
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> host_command.Table:
        self.service.start_privsep()
        host = self.settings.host(host_command.MAX_LOOKING_S)
        found = status.read(host, parsed_args.port, parsed_args.instance)
        if blind := found.firewall.blind_because:
            self.app.LOG.warning('Firewall rules are unknown: %s', blind)
        if flat := found.firewall.flat_because:
            self.app.LOG.warning('The firewall is not indexed: %s', flat)
        if lapse := found.firewall.lapse:
            self.app.LOG.warning('%s: %s', lapse[0].value, lapse[1])
        self.found_wrong = (
            bool(blind or flat or lapse)
            or any(each.problems for each in found.ports)
            or any(each.problems for each in found.subports)
        )
        has_veths = any(p.now.kind is identity.Kind.VETH for p in found.ports)
        reason = status.host_keeps_veths(host, found) if has_veths else None
        rows = [_row(port, reason, parsed_args) for port in found.ports]
        rows += (_subport_row(each, parsed_args) for each in found.subports)
        columns: tuple[str, ...] = (*_COLUMNS, 'veth_because')
        is_for_programs = host_command.is_for_programs(parsed_args)
        if is_for_programs:
            columns += ('parent',)
        bypasses = {}
        # Nova's container may be unable to read that.
        with contextlib.suppress(exception.HostError):
            bypasses = host.firewall.bypasses()
        if bypasses or is_for_programs:
            columns += ('bypass',)
            rows = [_with_bypass(row, bypasses, parsed_args) for row in rows]
        return host_command.with_origin(columns, rows, parsed_args)


def _row(
    port: status.Port,
    host_reason: suitability.Reason | None,
    args: argparse.Namespace,
) -> Sequence[Any]:
    now = port.now
    reason = suitability.of_port(now) or host_reason
    why = reason.text if reason and now.kind is identity.Kind.VETH else None
    row = (
        now.port.port_id,
        now.instance_id,
        now.kind and now.kind.value,
        now.mtu,
        now.vlan,
    )
    return _cells(row, port.problems, why, None, args)


def _subport_row(
    subport: status.Subport, args: argparse.Namespace
) -> Sequence[Any]:
    parent, (port_id, vlan) = subport.now.parent, subport.now.wired
    row = (port_id, parent.instance_id, status.SUBPORT, None, vlan)
    return _cells(row, subport.problems, None, parent.port.port_id, args)


def _with_bypass(
    row: Sequence[Any], bypasses: dict[str, str], args: argparse.Namespace
) -> Sequence[Any]:
    said = bypasses.get(names.short_id(row[0] or ''))
    if host_command.is_for_programs(args):
        return (*row, said)
    return (*row, host_command.cell([said or ''], args))


def _cells(
    row: Sequence[Any],
    found: Sequence[status.Problem],
    why: str | None,
    parent_id: str | None,
    args: argparse.Namespace,
) -> Sequence[Any]:
    problems = [str(problem) for problem in found]
    if host_command.is_for_programs(args):
        return (*row, problems, why, parent_id)
    return (
        *(app.as_text('' if each is None else str(each)) for each in row),
        host_command.cell(problems, args),
        host_command.cell([why or ''], args),
    )
