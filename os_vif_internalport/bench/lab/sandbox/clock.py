# SPDX-License-Identifier: Apache-2.0
"""Timing an operation on the instruction clock."""

from collections.abc import Iterator
import contextlib
import subprocess


@contextlib.contextmanager
def never_idle() -> Iterator[None]:
    """Spin at the lowest priority.

    Whenever the lab VM idles, the instruction clock jumps to the next timer.
    A read from the host's files could then seem to take half a second.
    """
    spin = 'echo; while :; do :; done'
    with subprocess.Popen(
        ['chrt', '--idle', '0', 'sh', '-c', spin], stdout=subprocess.PIPE
    ) as spinner:
        try:
            assert spinner.stdout
            spinner.stdout.readline()
            yield
        finally:
            spinner.kill()
