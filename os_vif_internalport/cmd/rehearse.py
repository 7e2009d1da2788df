# SPDX-License-Identifier: Apache-2.0
"""``internalport rehearse``."""

from __future__ import annotations

import argparse
from concurrent import futures
import importlib.metadata
import logging
import threading
from typing import Any

from cliff import command

from os_vif_internalport import firewall
from os_vif_internalport.cmd import app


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
        for said in objections or [driver.approval]:
            line = app.as_text(f'With {release}, {said}.')
            print(line, file=self.app.stdout)
        return app.FOUND_WRONG if objections else 0
