# SPDX-License-Identifier: Apache-2.0
"""``internalport convert``."""

import argparse
from typing import Any

from os_vif_internalport import exception
from os_vif_internalport.cmd import host_command
from os_vif_internalport.operate import convert
from os_vif_internalport.operate import protection
from os_vif_internalport.wiring import identity


class Convert(host_command.PortByPort):
    """Change the link of running ports, one at a time."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--to',
            required=True,
            choices=[kind.value for kind in identity.Kind],
            help='the kind of link that the ports should have',
        )
        host_command.add_list(
            parser, '--port', 'ID', host_command.PORT_HELP, 'all'
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self.start_privsep()
        host = self.settings.host()
        converter = convert.Converter(
            host,
            self.settings,
            identity.Kind(parsed_args.to),
            parsed_args.agent_timeout,
        )
        ports = converter.select(parsed_args.port)
        if not ports:
            self.say('This host has no hybrid port.')
        for number, port in enumerate(ports, start=1):
            if self.is_interrupted:
                return
            self.say(f'[{number}/{len(ports)}] {port.port_id}: ', end='')
            if not self._convert(converter, port, parsed_args):
                return
        if converter.to is identity.Kind.VETH and not parsed_args.dry_run:
            protection.lift_if_unneeded(host)

    def _convert(
        self,
        converter: convert.Converter,
        port: identity.Identity,
        args: argparse.Namespace,
    ) -> bool:
        """Return whether to go on with the next port."""

        def conclude(outcome: str) -> None:
            self.say(outcome)
            if not args.dry_run:
                self.record(port.port_id, outcome)

        try:
            if not args.dry_run:
                self.record(port.port_id, f'to {converter.to}')
                conclude(converter.convert(port).value.format(converter.to))
            elif todo := converter.preview(port):
                self.list_steps('would', todo)
            else:
                self.say('nothing to do')
        except convert.KeepsVeth as reason:
            # Only who has named the port expects it to change.
            self.found_wrong |= bool(args.port)
            conclude(f'keeps its veth: {reason}')
        except convert.Refused as reason:
            self.found_wrong = True
            conclude(f'refused: {reason}')
            return not isinstance(reason.__cause__, exception.AgentSilent)
        except convert.Unhealthy as problem:
            self.found_wrong = True
            conclude(f'now {converter.to}, but {problem}')
            return False
        except (exception.Error, OSError) as error:
            conclude('failed')
            raise exception.Error(
                f'{error}\nThe port may be cut off, but is not open. Run the '
                'same command again to finish.'
            ) from error
        return True
