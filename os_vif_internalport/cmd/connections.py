# SPDX-License-Identifier: Apache-2.0
"""``internalport connections``."""

from __future__ import annotations

import argparse
import ipaddress
from typing import Any

from os_vif_internalport import exception
from os_vif_internalport.cmd import packet_options
from os_vif_internalport.cmd import seeing
from os_vif_internalport.cmd import streaming
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import protocols

_WIDTHS = dict(
    zip(
        insight.Connection._fields,
        (36, 9, 8, 15, 11, 15, 16, 11, 7, 12, 36, 0),
    )
)


class Connections(seeing.Command):
    """List the connections that the firewall knows, or end some."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for option, read, metavar, meaning in (
            ('--address', ipaddress.ip_address, 'IP', "either party's"),
            ('--protocol', packet_options.protocol, 'NAME', 'or its number'),
            ('--dst-port', packet_options.port, 'NUMBER', 'as it was opened'),
        ):
            parser.add_argument(
                option,
                type=packet_options.saying_why(read),
                metavar=metavar,
                help=f'only those with this {option[2:]}: {meaning}',
            )
        parser.add_argument(
            '--delete', action='store_true', help='end those that it lists'
        )
        streaming.add_format(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        args, protocol = parsed_args, parsed_args.protocol
        if args.address and protocol is not None:
            protocol = protocols.in_version(protocol, args.address.version)
        selection = insight.Selection(args.address, protocol, args.dst_port)
        narrowed = {
            k: str(v) for k, v in vars(selection).items() if v is not None
        }
        if args.delete and not (args.port or narrowed):
            raise exception.Error(
                '--delete would end every connection of the host. Narrow it '
                'with --port, --address, --protocol or --dst-port'
            )
        seen = self.look(args)
        self.remark(seen.firewall.connections_lack)
        find = seen.firewall.connections
        if args.delete:
            find = seen.firewall.end_connections
            for port_id in seen.ports.values() if args.port else ['any']:
                self.record(port_id, f'connections are ended: {narrowed}')
        rows = seen.renamed(find(list(seen.ports), selection))
        try:
            if args.format == 'json':
                streaming.json_list(self.app.stdout, list(_WIDTHS), rows)
            else:
                streaming.table(self.app.stdout, _WIDTHS, rows)
        except BrokenPipeError:
            # "| head" must not leave the rest alive.
            for _ in rows if args.delete else ():
                pass
            raise
