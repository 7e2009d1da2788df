# SPDX-License-Identifier: Apache-2.0
"""The ``internalport`` command, for compute hosts."""

from __future__ import annotations

import atexit
from collections.abc import Sequence
import gc
import os
import sys

from os_vif_internalport.cmd import app

_COMMANDS = {
    'advise': 'os_vif_internalport.cmd.advise:Advise',
    'check': 'os_vif_internalport.cmd.check:Check',
    'status': 'os_vif_internalport.cmd.status:Status',
    'explain': 'os_vif_internalport.cmd.explain:Explain',
    'rules': 'os_vif_internalport.cmd.rules:Rules',
    'connections': 'os_vif_internalport.cmd.connections:Connections',
    'drops': 'os_vif_internalport.cmd.drops:Drops',
    'convert': 'os_vif_internalport.cmd.convert:Convert',
    'repair': 'os_vif_internalport.cmd.repair:Repair',
    'leave': 'os_vif_internalport.cmd.leave:Leave',
    'metrics': 'os_vif_internalport.cmd.metrics:Metrics',
    'rehearse': 'os_vif_internalport.cmd.rehearse:Rehearse',
    'settings': 'os_vif_internalport.cmd.settings:Settings',
}


def main(argv: Sequence[str] | None = None) -> int:
    # Half of a run is spent on imports, and these spare a third of that.
    os.environ.setdefault('EVENTLET_NO_GREENDNS', 'yes')
    gc.set_threshold(100_000)
    # A last collection would walk every rule of the host, for nothing.
    atexit.register(gc.freeze)
    description = (
        "Check, list, convert and repair a compute host's hybrid ports."
    )
    return app.App('internalport', description, _COMMANDS).main(argv)


if __name__ == '__main__':
    sys.exit(main())
