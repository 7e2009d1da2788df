# SPDX-License-Identifier: Apache-2.0
"""``internalport explain``."""

from __future__ import annotations

import argparse
from collections.abc import Callable
import ipaddress
import json
from typing import Any

from os_vif_internalport import exception
from os_vif_internalport.cmd import host_command
from os_vif_internalport.cmd import packet_options
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from os_vif_internalport.contract import view
from os_vif_internalport.operate import origin
from os_vif_internalport.wiring import survey

_FATES = {
    query.Fate.PASSED: 'It passes.',
    query.Fate.DROPPED: 'It is dropped.',
    query.Fate.UNKNOWN: 'What becomes of it is unknown.',
}


#: Each option's type, its metavar and its meaning. The first four are needed.
_OPTIONS: dict[str, tuple[Callable[[str], Any], str, str]] = {
    '--port': (str, 'ID', host_command.PORT_HELP),
    '--direction': (
        query.Direction,
        'ingress|egress',
        'to the guest, or from it',
    ),
    '--protocol': (
        packet_options.protocol,
        'NAME',
        'such as tcp, udp or icmp, or a number',
    ),
    '--address': (ipaddress.ip_address, 'IP', "the other party's address"),
    '--dst-port': (
        packet_options.port,
        'NUMBER',
        'the port that it is sent to',
    ),
    '--src-port': (
        packet_options.port,
        'NUMBER',
        'the port that it is sent from',
    ),
    '--icmp-type': (
        packet_options.byte,
        'NUMBER',
        'by default an echo request',
    ),
    '--icmp-code': (packet_options.byte, 'NUMBER', 'by default 0'),
    '--guest-address': (ipaddress.ip_address, 'IP', "by default the port's"),
    '--guest-mac': (protocols.mac_number, 'MAC', "by default the port's"),
}


class Explain(host_command.Command):
    """Say what the live rules do to a packet, and which one decides."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for number, (option, described) in enumerate(_OPTIONS.items()):
            read, metavar, meaning = described
            parser.add_argument(
                option,
                required=number < 4,
                type=packet_options.saying_why(read),
                metavar=metavar,
                help=meaning,
            )
        parser.add_argument(
            '--established',
            action='store_true',
            help='it belongs to a connection that the firewall knows',
        )
        parser.add_argument(
            '-f', '--format', choices=['text', 'json'], default='text'
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        asked = question(parsed_args)
        self.service.start_privsep()
        host = self.settings.host(host_command.MAX_LOOKING_S)
        [now] = survey.select(survey.with_subports(host), [parsed_args.port])
        firewall = host.firewall.read()
        if firewall.blind_because:
            raise exception.HostError(firewall.blind_because)
        if isinstance(now, survey.Subport):
            parent = now.parent.port.in_firewall
            told = view.explain_subport(firewall, parent, now.wired, asked)
        else:
            told = firewall.explain(now.port.in_firewall, asked)
        self.found_wrong = told.fate is query.Fate.UNKNOWN
        if parsed_args.format == 'json':
            fields = {
                'port': survey.id_of(now),
                **vars(told),
                **origin.labels(),
            }
            fields['fate'] = told.fate.value
            print(json.dumps(fields, indent=2), file=self.app.stdout)
            return
        self.say(f'{asked.direction.value.capitalize()}: {told.packet}')
        for sentence in told.path:
            self.say(f'  - {sentence}')
        self.say(_FATES[told.fate])
        if told.decided_by:
            self.say(f'Decided by: {told.decided_by}')


def question(args: argparse.Namespace) -> query.Question:
    version, protocol = args.address.version, args.protocol
    if args.guest_address and args.guest_address.version != version:
        raise exception.Error(
            '--address and --guest-address are of different IP versions'
        )
    if protocol in protocols.WITH_PORTS and args.dst_port is None:
        raise exception.Error(
            f'{protocols.protocol_name(protocol)} needs --dst-port'
        )
    given = {
        'destination_port': args.dst_port,
        'source_port': args.src_port,
        'icmp_code': args.icmp_code,
    }
    return query.Question(
        direction=args.direction,
        protocol=protocols.in_version(protocol, version),
        remote=args.address,
        icmp_type=args.icmp_type,
        guest=args.guest_address,
        guest_mac=args.guest_mac,
        is_established=args.established,
        **{name: value for name, value in given.items() if value is not None},
    )
