# SPDX-License-Identifier: Apache-2.0
"""A lock for each port, shared by all threads and processes of the host.

The lock is an abstract Unix socket. Its name belongs to the network
namespace, just as the port's devices do, so containers on the host's network
share it with no common folder or setting. The kernel frees it when its
holder dies, and it leaves no file behind.
"""

from collections.abc import Iterator
import contextlib
import errno
import socket
import time

from os_vif_internalport import exception

_POLL_S = 0.01


@contextlib.contextmanager
def hold(name: str, timeout_s: float) -> Iterator[None]:
    address = f'os-vif-internalport/{name}'
    deadline = time.monotonic() + timeout_s
    with socket.socket(socket.AF_UNIX) as lock:
        while not _bind(lock, f'\0{address}'):
            if time.monotonic() >= deadline:
                raise exception.Busy(
                    f'its lock was not released within {timeout_s:g} s '
                    f'("ss -xap src @{address}" shows who holds it)'
                )
            time.sleep(_POLL_S)
        yield


def _bind(lock: socket.socket, address: str) -> bool:
    try:
        lock.bind(address)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
