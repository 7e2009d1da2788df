# SPDX-License-Identifier: Apache-2.0
"""``internalport rehearse``."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from concurrent import futures
import importlib.metadata
import logging
import threading
from typing import Any

from cliff import command

from os_vif_internalport import exception
from os_vif_internalport import firewall
from os_vif_internalport.cmd import app
from os_vif_internalport.cmd import host_command
from os_vif_internalport.kernel import privileged
from os_vif_internalport.operate import status


class Rehearse(command.Command):
    """Try a firewall driver with this host's Neutron, and change nothing."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--firewall',
            choices=firewall.DRIVERS,
            default=next(iter(firewall.DRIVERS)),
            help='the driver to try (default: %(default)s)',
        )
        host_command.add_settings(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        release = f'Neutron {importlib.metadata.version("neutron")}'
        driver = firewall.DRIVERS[parsed_args.firewall]
        # What these say on being imported is no part of the verdict.
        for library in ('oslo_service', 'oslo_utils'):
            logging.getLogger(library).setLevel(logging.ERROR)
        pending: futures.Future[list[str]] = futures.Future()

        def rehearse() -> None:
            try:
                rehearsal = importlib.import_module(driver.rehearsal)
                pending.set_result(rehearsal.objections())
            except Exception as error:
                pending.set_exception(error)

        # The driver starts threads that never end. Those of a daemon thread
        # are daemons too, and so let the process exit.
        threading.Thread(target=rehearse, daemon=True).start()
        objections = pending.result()
        said = objections or [driver.approval]
        lines = [f'With {release}, {each}.' for each in said]
        # Only now, or the driver would be given the agent's settings.
        if driver.filters_subports:
            lines += _subports_that_change(parsed_args)
        for line in lines:
            print(app.as_text(line), file=self.app.stdout)
        return app.FOUND_WRONG if objections else 0


def _subports_that_change(args: argparse.Namespace) -> Iterator[str]:
    # We are root, and have threads that a fork would lose.
    privileged.context.set_client_mode(False)
    try:
        settings = host_command.load_service(args).settings
        found = status.read(settings.host(host_command.MAX_LOOKING_S))
    except (exception.Error, OSError) as error:
        yield (
            "Trunks' subports will be filtered, and this host's cannot be "
            f'listed: {error}.'
        )
        return
    for subport in found.subports:
        if subport.may_be_open:
            port_id, vlan = subport.now.wired
            yield (
                f'The subport {port_id}, VLAN {vlan} of the port '
                f'{subport.now.parent.port.port_id}, will pass only what its '
                'own security groups and addresses allow.'
            )
