# SPDX-License-Identifier: Apache-2.0
"""Usage: convert_at_once.py KIND PORT_ID[:STEPS]...

Runs ``internalport convert`` on every port at once. Where a number of steps
is given, that process gets SIGKILL as soon as it has taken them.
"""

import itertools
import multiprocessing
import os
import signal
import sys

from vif_plug_ovs import ovs  # noqa: F401 (once, for all forks)

from os_vif_internalport.cmd import convert as command  # noqa: F401
from os_vif_internalport.cmd import internalport
from os_vif_internalport.wiring import steps


def convert(kind, port_id, step_count):
    take = steps.Step.take
    taken = itertools.count(1)

    def take_and_die(step, host):
        take(step, host)
        if str(next(taken)) == step_count:
            os.kill(os.getpid(), signal.SIGKILL)

    steps.Step.take = take_and_die
    sys.exit(internalport.main(['convert', '--to', kind, '--port', port_id]))


def main(kind, *ports):
    expected = {}
    for port_id, _, step_count in (port.partition(':') for port in ports):
        process = multiprocessing.get_context('fork').Process(
            target=convert, args=(kind, port_id, step_count)
        )
        process.start()
        expected[process] = -signal.SIGKILL if step_count else 0
    for process in expected:
        process.join()
    return any(each.exitcode != code for each, code in expected.items())


if __name__ == '__main__':
    sys.exit(main(*sys.argv[1:]))
