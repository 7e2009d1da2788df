# SPDX-License-Identifier: Apache-2.0
"""What the commands on a compute host share."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from collections.abc import Sequence
import logging
import os
import signal
import syslog
import textwrap
from typing import Any

from cliff import command

from os_vif_internalport.cmd import app
from os_vif_internalport.cmd import arguments
from os_vif_internalport.operate import convert
from os_vif_internalport.operate import origin
from os_vif_internalport.operate import service
from os_vif_internalport.wiring import steps

Table = tuple[Sequence[str], Iterable[Sequence[Any]]]

#: Someone is waiting for a command that looks, unlike for nova-compute.
MAX_LOOKING_S = 10
PORT_HELP = "a Neutron port's id, or the 11 characters in its devices' names"


class Command(command.Command):
    """A command that reads a service's files, and exits with a verdict."""

    found_wrong = False

    def get_epilog(self) -> str:
        # cliff would list the files of every package, to name a plugin.
        return ''

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_settings(parser)
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        self.service = load_service(parsed_args)
        self.settings = self.service.settings
        super().run(parsed_args)
        return app.FOUND_WRONG if self.found_wrong else 0

    def say(self, text: str, end: str = '\n') -> None:
        print(app.as_text(text), end=end, file=self.app.stdout, flush=True)

    def record(self, port_id: str, what: str) -> None:
        """Tell the host's log what became of a port, and who asked."""
        user = os.environ.get('SUDO_UID', os.getuid())
        line = f'{self.cmd_name} by uid {user}: port {port_id}: {what}'
        syslog.openlog('internalport', syslog.LOG_PID, syslog.LOG_DAEMON)
        syslog.syslog(syslog.LOG_NOTICE, app.as_text(line))


class PortByPort(Command):
    """A command that changes ports. Ctrl-C stops it between two of them."""

    is_interrupted = False

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--dry-run',
            action='store_true',
            help='print the steps, and take none',
        )
        parser.add_argument(
            '--agent-timeout',
            metavar='SECONDS',
            type=arguments.at_least(1),
            default=convert.AGENT_TIMEOUT_S,
            help="how long to wait for each answer of Neutron's agent "
            '(default: %(default)s)',
        )
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        status = super().run(parsed_args)
        if self.is_interrupted:
            self.say('Stopped. Run the same command again for the rest.')
            return 128 + signal.SIGINT
        return status

    def start_privsep(self) -> None:
        # The terminal signals the daemon and its programs too, and they
        # inherit this. The port in hand is also finished if the line drops.
        stopping = (signal.SIGINT, signal.SIGHUP, signal.SIGTERM)
        for number in stopping[:2]:
            signal.signal(number, signal.SIG_IGN)
        self.service.start_privsep()
        for number in stopping:
            signal.signal(number, self._interrupt)

    def list_steps(self, heading: str, todo: Sequence[steps.Step]) -> None:
        self.say(heading)
        for step in todo:
            self.say(f'    {step.text}')

    def _interrupt(self, number: int, frame: object) -> None:
        self.is_interrupted = True


def add_settings(parser: Any) -> None:
    for option, what in (('file', 'a file'), ('dir', 'a directory')):
        add_list(
            parser,
            f'--config-{option}',
            'PATH',
            f'{what} with the settings of nova-compute',
            'where nova-compute looks',
        )
    add_list(
        parser,
        '--agent-config-file',
        'PATH',
        "a file with the settings of Neutron's agent, which serve where "
        'there are none of nova-compute',
        'the usual ones in /etc/neutron',
    )


def load_service(args: argparse.Namespace) -> service.Service:
    for library in ('oslo.privsep', 'oslo_privsep', 'ovsdbapp'):
        logging.getLogger(library).setLevel(logging.WARNING)
    return service.load(
        args.config_file, args.config_dir, args.agent_config_file
    )


def add_list(
    parser: Any, option: str, metavar: str, what: str, default: str
) -> None:
    parser.add_argument(
        option,
        metavar=metavar,
        action='append',
        default=[],
        help=f'{what}; can be repeated (default: {default})',
    )


def is_for_programs(args: argparse.Namespace) -> bool:
    return args.formatter in ('json', 'yaml')


def with_origin(
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    args: argparse.Namespace,
) -> Table:
    """Name the host and our version in each row that a program will read."""
    labels = origin.labels() if is_for_programs(args) else {}
    return (*columns, *labels), [(*row, *labels.values()) for row in rows]


def cell(sentences: Sequence[str], args: argparse.Namespace) -> str:
    lines = map(app.as_text, sentences)
    if args.formatter == 'table':
        return '\n'.join(textwrap.fill(line, 46) for line in lines)
    return '; '.join(lines)
