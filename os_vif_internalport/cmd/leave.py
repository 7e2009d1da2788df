# SPDX-License-Identifier: Apache-2.0
"""``internalport leave``."""

import argparse
import os
from typing import Any

from os_vif_internalport import exception
from os_vif_internalport.cmd import host_command


class Leave(host_command.Command):
    """Take the BPF firewall off, once the agent has another driver."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--force',
            action='store_true',
            help='also free the ports that iptables does not filter',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        if os.geteuid():
            raise exception.Error('only root can change the BPF firewall')
        self.service.start_privsep()
        firewall = self.settings.host().firewall
        outcome = None
        try:
            for outcome in firewall.leave(parsed_args.force):
                said = f'left; connections handed over: {outcome.connections}'
                if outcome.kept_because:
                    self.found_wrong = True
                    said = f'kept, as {outcome.kept_because}'
                self.say(f'tap{outcome.short_id}: {said}')
        except OSError as error:
            raise exception.HostError(error.strerror) from error
        if not outcome:
            self.say('No port has the BPF firewall.')
