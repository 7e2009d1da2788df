# SPDX-License-Identifier: Apache-2.0
"""``internalport metrics``."""

import argparse
from typing import Any

from os_vif_internalport.cmd import host_command
from os_vif_internalport.operate import metrics
from os_vif_internalport.operate import status


class Metrics(host_command.Command):
    """Write the metrics once, on a host that has no watcher."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--output',
            metavar='FILE',
            help='replace this file in one step (default: print them)',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self.service.start_privsep()
        host = self.settings.host(host_command.MAX_LOOKING_S)
        figures = metrics.Metrics(parsed_args.output)
        figures.count_ports(status.read(host))
        if figures.path:
            figures.write()
        else:
            self.app.stdout.write(figures.text())
