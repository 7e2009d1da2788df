# SPDX-License-Identifier: Apache-2.0
"""The ``internalport`` command, for compute hosts."""

from collections.abc import Sequence
import sys

from os_vif_internalport.cmd import app

_COMMANDS = {
    'check': 'os_vif_internalport.cmd.on_host:Check',
    'status': 'os_vif_internalport.cmd.on_host:Status',
    'convert': 'os_vif_internalport.cmd.on_host:Convert',
}


def main(argv: Sequence[str] | None = None) -> int:
    description = "Check, list and convert a compute host's hybrid ports."
    return app.App('internalport', description, _COMMANDS).main(argv)


if __name__ == '__main__':
    sys.exit(main())
