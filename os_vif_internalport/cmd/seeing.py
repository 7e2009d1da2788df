# SPDX-License-Identifier: Apache-2.0
"""What the commands that see into the firewall share."""

from __future__ import annotations

import argparse
from typing import Any

from os_vif_internalport.cmd import host_command
from os_vif_internalport.operate import sight


class Command(host_command.Command):
    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        host_command.add_list(
            parser, '--port', 'ID', host_command.PORT_HELP, 'all'
        )
        return parser

    def look(self, args: argparse.Namespace) -> sight.Sight:
        self.service.start_privsep()
        host = self.settings.host(host_command.MAX_LOOKING_S)
        return sight.Sight(host, args.port)

    def remark(self, text: str) -> None:
        if text:
            self.app.LOG.warning('%s', text)
