# SPDX-License-Identifier: Apache-2.0
"""``internalport rehearse``."""

from __future__ import annotations

import argparse
from concurrent import futures
import importlib.metadata
import threading

from cliff import command

from os_vif_internalport.cmd import app


class Rehearse(command.Command):
    """Say whether the Neutron that is installed here would be indexed."""

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        release = f'Neutron {importlib.metadata.version("neutron")}'
        from os_vif_internalport.neutron import rehearsal

        pending: futures.Future[str | None] = futures.Future()

        def rehearse() -> None:
            try:
                pending.set_result(rehearsal.objection())
            except Exception as error:
                pending.set_exception(error)

        # The driver starts threads that never end. Those of a daemon thread
        # are daemons too, and so let the process exit.
        threading.Thread(target=rehearse, daemon=True).start()
        objection = pending.result()
        said = objection or 'every table is indexed, and every port filtered'
        print(app.as_text(f'With {release}, {said}.'), file=self.app.stdout)
        return app.FOUND_WRONG if objection else 0
