# SPDX-License-Identifier: Apache-2.0
"""``check`` and ``status``: arguments in, one call, output."""

import argparse
from collections.abc import Iterable
from collections.abc import Sequence
import logging
import textwrap
from typing import Any

from cliff import command
from cliff import lister

from os_vif_internalport import conf
from os_vif_internalport.cmd import app
from os_vif_internalport.operate import agent_conf
from os_vif_internalport.operate import check
from os_vif_internalport.operate import nova_conf
from os_vif_internalport.operate import status

_Table = tuple[Sequence[str], Iterable[Sequence[Any]]]

# Someone is waiting for these commands, unlike for nova-compute.
_MAX_LOOKING_S = 10


class OnHost(command.Command):
    """A command that reads nova.conf, and has a verdict for exit status."""

    found_wrong = False

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for option, what in (('file', 'a file'), ('dir', 'a directory')):
            parser.add_argument(
                f'--config-{option}',
                metavar='PATH',
                action='append',
                default=[],
                help=f'{what} with the settings of nova-compute; can be '
                'repeated (default: where nova-compute looks)',
            )
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        for library in ('oslo.privsep', 'oslo_privsep', 'ovsdbapp'):
            logging.getLogger(library).setLevel(logging.WARNING)
        nova_conf.load(parsed_args.config_file, parsed_args.config_dir)
        self.settings = conf.read()
        super().run(parsed_args)
        return app.FOUND_WRONG if self.found_wrong else 0


class Check(OnHost, lister.Lister):
    """Say whether this host can switch, and whether it is healthy."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        purpose = parser.add_mutually_exclusive_group()
        purpose.add_argument(
            '--firewall',
            action='store_true',
            help='check only what the firewall driver needs',
        )
        purpose.add_argument(
            '--switched',
            action='store_true',
            help='also demand that nova-compute is running our driver',
        )
        purpose.add_argument(
            '--uninstall',
            action='store_true',
            help='say instead whether the package can be removed',
        )
        parser.add_argument(
            '--agent-config-file',
            metavar='PATH',
            action='append',
            default=[],
            help="a file with the settings of Neutron's agent; can be "
            'repeated (default: the usual ones in /etc/neutron)',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> _Table:
        checks = check.Checks(
            self.settings.host(_MAX_LOOKING_S),
            self.settings,
            agent_conf.read(parsed_args.agent_config_file),
        )
        if parsed_args.uninstall:
            findings = checks.for_uninstalling()
        elif parsed_args.firewall:
            findings = checks.for_the_firewall()
        elif parsed_args.switched:
            findings = checks.for_switched()
        else:
            findings = checks.for_switching()
        self.found_wrong = any(
            finding.result is check.Result.FAILED for finding in findings
        )
        return ('check', 'result', 'detail'), [
            (f.check, f.result.value, _cell([f.detail], parsed_args))
            for f in findings
        ]


class Status(OnHost, lister.Lister):
    """List the hybrid ports, and what is wrong with them."""

    def take_action(self, parsed_args: argparse.Namespace) -> _Table:
        nova_conf.start_privsep()
        found = status.read(self.settings.host(_MAX_LOOKING_S))
        if found.ports and (reason := found.firewall.unseen_because):
            self.app.LOG.warning('Firewall rules are unknown: %s', reason)
        if flat := found.firewall.flat_because:
            self.app.LOG.warning('The firewall is not indexed: %s', flat)
        self.found_wrong = bool(flat) or any(p.problems for p in found.ports)
        columns = ('port', 'instance', 'link', 'mtu', 'vlan', 'problems')
        return columns, [_row(port, parsed_args) for port in found.ports]


def _row(port: status.Port, args: argparse.Namespace) -> Sequence[Any]:
    now, wanted = port.now, port.now.as_wanted()
    problems = [str(problem) for problem in port.problems]
    row = (
        now.port.port_id,
        wanted and wanted.instance_id,
        now.kind and now.kind.value,
        now.mtu,
        now.vlan,
    )
    if args.formatter in ('json', 'yaml'):
        return (*row, problems)
    cells = [app.as_text('' if each is None else str(each)) for each in row]
    return (*cells, _cell(problems, args))


def _cell(sentences: Sequence[str], args: argparse.Namespace) -> str:
    lines = map(app.as_text, sentences)
    if args.formatter == 'table':
        return '\n'.join(textwrap.fill(line, 46) for line in lines)
    return '; '.join(lines)
