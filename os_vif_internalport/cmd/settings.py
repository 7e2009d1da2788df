# SPDX-License-Identifier: Apache-2.0
"""``internalport settings``."""

import argparse
from collections.abc import Iterable
from collections.abc import Sequence
from typing import Any

from cliff import lister

from os_vif_internalport.cmd import app
from os_vif_internalport.operate import speed_settings


class Settings(lister.Lister):
    """List the versions, offloads and options that bear on speed."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for option, metavar, what in (
            ('--config-file', 'PATH', "a file with Nova's settings"),
            (
                '--neutron-config-file',
                'PATH',
                "a file with Neutron's settings",
            ),
            ('--device', 'NAME', 'a device whose offloads are listed'),
        ):
            parser.add_argument(
                option,
                metavar=metavar,
                action='append',
                default=[],
                help=f'{what}; can be repeated (default: the usual ones)',
            )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[Sequence[str], Iterable[Any]]:
        found = [
            *speed_settings.versions(),
            *speed_settings.machine(parsed_args.device),
            *speed_settings.options('nova', parsed_args.config_file),
            *speed_settings.options(
                'neutron', parsed_args.neutron_config_file
            ),
        ]
        return ('name', 'value'), [(k, app.as_text(v)) for k, v in found]
