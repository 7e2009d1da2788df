# SPDX-License-Identifier: Apache-2.0
"""``internalport repair``."""

import argparse
from typing import Any

from os_vif_internalport import exception
from os_vif_internalport.cmd import host_command
from os_vif_internalport.operate import convert
from os_vif_internalport.operate import protection
from os_vif_internalport.operate import repair
from os_vif_internalport.operate import status


class Repair(host_command.PortByPort):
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
        self.start_privsep()
        host = self.settings.host()
        repairer = repair.Repairer(
            host,
            self.settings,
            parsed_args.agent_timeout,
            parsed_args.remove_orphans,
        )
        ports = repairer.select()
        if not ports:
            self.say('There is nothing to mend.')
            return
        if not parsed_args.dry_run:
            repairer.protect(ports)
            for port_id in repairer.reconnect().rewired:
                self.say(f'{port_id}: rewired')
                self.record(port_id, 'rewired')
            ports = repairer.select()
        self._mend(repairer, ports, parsed_args.dry_run)
        if not parsed_args.dry_run:
            protection.lift_if_unneeded(host)
            ports = repairer.select()
        for port in ports:
            for problem in port.problems:
                self.found_wrong = True
                self.say(
                    f'{port.now.port.port_id}: still {problem.unmended()}'
                )

    def _mend(
        self, repairer: repair.Repairer, ports: list[status.Port], is_dry: bool
    ) -> None:
        for now in (port.now for port in ports):
            if self.is_interrupted:
                return
            port_id = now.port.port_id
            try:
                if is_dry and (todo := repairer.plan(now)):
                    self.list_steps(f'{port_id}: would', todo)
                elif not is_dry and (todo := repairer.repair(now.port)):
                    self.list_steps(f'{port_id}: did', todo)
                    self.record(port_id, ', '.join(s.text for s in todo))
            except (convert.Refused, exception.HostError) as error:
                self.found_wrong = True
                self.say(f'{port_id}: not mended: {error}')
                if not is_dry:
                    self.record(port_id, f'not mended: {error}')
                if isinstance(error, exception.AgentSilent):
                    return
