# SPDX-License-Identifier: Apache-2.0
"""``check``, ``status`` and ``convert``: arguments in, one call, output."""

import argparse
from collections.abc import Iterable
from collections.abc import Sequence
import logging
import textwrap
from typing import Any

from cliff import command
from cliff import lister

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport.cmd import app
from os_vif_internalport.operate import agent_conf
from os_vif_internalport.operate import check
from os_vif_internalport.operate import convert
from os_vif_internalport.operate import nova_conf
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import identity

_Table = tuple[Sequence[str], Iterable[Sequence[Any]]]

# Someone is waiting for these commands, unlike for nova-compute.
_MAX_LOOKING_S = 10


class _OnHost(command.Command):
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


class Check(_OnHost, lister.Lister):
    """Say whether this host can switch, and whether it is healthy."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        purpose = parser.add_mutually_exclusive_group()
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


class Status(_OnHost, lister.Lister):
    """List the hybrid ports, and what is wrong with them."""

    def take_action(self, parsed_args: argparse.Namespace) -> _Table:
        nova_conf.start_privsep()
        found = status.read(self.settings.host(_MAX_LOOKING_S))
        if found.ports and (reason := found.firewall.unseen_because):
            self.app.LOG.warning('Firewall rules are unknown: %s', reason)
        self.found_wrong = any(port.problems for port in found.ports)
        columns = ('port', 'instance', 'link', 'mtu', 'vlan', 'problems')
        return columns, [_row(port, parsed_args) for port in found.ports]


class Convert(_OnHost):
    """Change the link of running ports, one at a time."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--to',
            required=True,
            choices=[kind.value for kind in identity.Kind],
            help='the kind of link that the ports should have',
        )
        parser.add_argument(
            '--port',
            metavar='ID',
            action='append',
            default=[],
            help="a Neutron port's id; can be repeated (default: all)",
        )
        parser.add_argument(
            '--dry-run',
            action='store_true',
            help='print the steps, and take none',
        )
        parser.add_argument(
            '--agent-timeout',
            metavar='SECONDS',
            type=_seconds,
            # Four waits must end before an unplug gives up on the port's lock.
            default=25,
            help="how long to wait for each answer of Neutron's agent "
            '(default: %(default)s)',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        nova_conf.start_privsep()
        to = identity.Kind(parsed_args.to)
        converter = convert.Converter(
            self.settings.host(), self.settings, to, parsed_args.agent_timeout
        )
        ports = converter.select(parsed_args.port)
        if not ports:
            self._say('This host has no hybrid port.')
        for number, port in enumerate(ports, start=1):
            self._say(f'[{number}/{len(ports)}] {port.port_id}: ', end='')
            try:
                if not parsed_args.dry_run:
                    self._say(converter.convert(port).value.format(to))
                elif todo := converter.preview(port):
                    self._say('would')
                    for step in todo:
                        self._say(f'    {step.text}')
                else:
                    self._say('nothing to do')
            except convert.Refused as reason:
                self.found_wrong = True
                self._say(f'refused: {reason}')
                if isinstance(reason.__cause__, exception.AgentSilent):
                    break
            except convert.Unhealthy as problem:
                self.found_wrong = True
                self._say(f'now {to}, but {problem}')
                break
            except BaseException as error:
                self._say('stopped')
                error.add_note(
                    'The port may be cut off, but is not open. Run the same '
                    'command again to finish.'
                )
                raise

    def _say(self, text: str, end: str = '\n') -> None:
        print(app.as_text(text), end=end, file=self.app.stdout, flush=True)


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


def _seconds(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f'{text!r} is not a count of seconds')
    return int(text)
