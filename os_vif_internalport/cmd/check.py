# SPDX-License-Identifier: Apache-2.0
"""``internalport check``."""

import argparse
from typing import Any

from cliff import lister

from os_vif_internalport.cmd import host_command
from os_vif_internalport.operate import agent_conf
from os_vif_internalport.operate.checks import catalogue
from os_vif_internalport.operate.checks import facts

_PURPOSES = {
    '--firewall': (
        catalogue.FOR_THE_FIREWALL,
        'check only what the firewall driver needs',
    ),
    '--switched': (
        catalogue.FOR_SWITCHED,
        'also demand that nova-compute is running our driver',
    ),
    '--uninstall': (
        catalogue.FOR_UNINSTALLING,
        'say instead whether the package can be removed',
    ),
}


class Check(host_command.Command, lister.Lister):
    """Say whether this host can switch, and whether it is healthy."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        purpose = parser.add_mutually_exclusive_group()
        for option, (checks, meaning) in _PURPOSES.items():
            purpose.add_argument(
                option,
                dest='checks',
                action='store_const',
                const=checks,
                help=meaning,
            )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> host_command.Table:
        seen = facts.Facts(
            self.settings.host(host_command.MAX_LOOKING_S),
            self.service,
            agent_conf.read(parsed_args.agent_config_file),
        )
        rows = []
        for check in parsed_args.checks or catalogue.FOR_SWITCHING:
            finding = check.run(seen)
            self.found_wrong |= check.objects_to(finding)
            detail = host_command.cell([finding.detail], parsed_args)
            rows.append((check.name, finding.result.value, detail))
        columns = ('check', 'result', 'detail')
        return host_command.with_origin(columns, rows, parsed_args)
