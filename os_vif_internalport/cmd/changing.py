# SPDX-License-Identifier: Apache-2.0
"""``convert`` and ``repair``: arguments in, a call for each port, output."""

import argparse
from collections.abc import Sequence
from typing import Any

from os_vif_internalport import exception
from os_vif_internalport.cmd import app
from os_vif_internalport.cmd import on_host
from os_vif_internalport.operate import convert
from os_vif_internalport.operate import nova_conf
from os_vif_internalport.operate import repair
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import steps


class _Changing(on_host.OnHost):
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
            type=_seconds,
            # Four waits must end before an unplug gives up on the port's lock.
            default=25,
            help="how long to wait for each answer of Neutron's agent "
            '(default: %(default)s)',
        )
        return parser

    def _list(self, heading: str, todo: Sequence[steps.Step]) -> None:
        self._say(heading)
        for step in todo:
            self._say(f'    {step.text}')

    def _say(self, text: str, end: str = '\n') -> None:
        print(app.as_text(text), end=end, file=self.app.stdout, flush=True)


class Convert(_Changing):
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
                    self._list('would', todo)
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


class Repair(_Changing):
    """Mend what status finds."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--remove-orphans',
            action='store_true',
            help='remove the devices of orphans that have no running guest, '
            'and do not just set them down',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        nova_conf.start_privsep()
        host = self.settings.host()
        repairer = repair.Repairer(
            host,
            self.settings,
            parsed_args.agent_timeout,
            parsed_args.remove_orphans,
        )
        rewired = []
        if not parsed_args.dry_run:
            repairer.guard_open_ports()
            rewired = repairer.rewire_in_bulk()
        for port_id in rewired:
            self._say(f'{port_id}: rewired')
        ports = repairer.select()
        if not (ports or rewired):
            self._say('There is nothing to mend.')
        for port in ports:
            try:
                self._repair(repairer, port, parsed_args.dry_run)
            except (convert.Refused, exception.HostError) as error:
                self.found_wrong = True
                self._say(f'{port.port_id}: not mended: {error}')
                if isinstance(error, exception.AgentSilent):
                    break

    def _repair(
        self, repairer: repair.Repairer, port: identity.Identity, is_dry: bool
    ) -> None:
        if todo := (repairer.preview if is_dry else repairer.repair)(port):
            self._list(f'{port.port_id}: {"would" if is_dry else "did"}', todo)
        for problem in repairer.problems(port):
            self.found_wrong = True
            self._say(f'{port.port_id}: still {problem}')


def _seconds(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f'{text!r} is not a count of seconds')
    return int(text)
