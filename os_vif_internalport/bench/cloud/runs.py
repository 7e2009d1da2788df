# SPDX-License-Identifier: Apache-2.0
"""The runs that began on this machine, so that ``cleanup`` spares the live.

Each has a directory, which holds its SSH key and is locked while it lives.
"""

from collections.abc import Iterator
import contextlib
import fcntl
import os
import pathlib
import shutil

from os_vif_internalport.bench.results import folder

RUNNING, KILLED, ELSEWHERE = 'running', 'killed', 'from elsewhere'


def directory(run: str) -> pathlib.Path:
    # Short, since it holds sockets, and not in /tmp, which a reboot empties.
    return pathlib.Path.home() / '.cache' / run


@contextlib.contextmanager
def living(run: str) -> Iterator[pathlib.Path]:
    directory(run).mkdir(0o700, parents=True)
    with folder.locked(directory(run)):
        yield directory(run)


def state(run: str) -> str:
    try:
        handle = os.open(directory(run), os.O_RDONLY)
    except FileNotFoundError:
        return ELSEWHERE
    try:
        fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return RUNNING
    finally:
        os.close(handle)
    return KILLED


def forget(run: str) -> None:
    shutil.rmtree(directory(run), ignore_errors=True)
