# SPDX-License-Identifier: Apache-2.0
"""Run a command as root in the lab, apart from the host's network."""

import argparse
import pathlib
import signal
import sys

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import launcher


def main() -> int:
    parser = argparse.ArgumentParser(
        prog='python -m os_vif_internalport.bench.lab', description=__doc__
    )
    parser.add_argument(
        '--datapath',
        choices=[datapath.value for datapath in launcher.Datapath],
        default='kernel',
        help="Open vSwitch's datapath (default: kernel, in the lab VM if "
        'the host lacks it)',
    )
    parser.add_argument(
        '--clock',
        choices=[clock.value for clock in launcher.Clock],
        default='wall',
        help='what time counts (default: wall)',
    )
    parser.add_argument(
        '--share',
        type=pathlib.Path,
        metavar='DIR',
        help='a directory that stays writable in the lab',
    )
    parser.add_argument('command', nargs='+', metavar='COMMAND')
    args = parser.parse_args()

    lab = launcher.Lab(
        launcher.Datapath(args.datapath),
        launcher.Clock(args.clock),
        args.share,
    )
    try:
        with lab.start(args.command) as process:
            return process.wait()
    except (errors.LabError, OSError) as error:
        print(f'lab: {error}', file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == '__main__':
    sys.exit(main())
