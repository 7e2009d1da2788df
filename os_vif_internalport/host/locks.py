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
import functools
import pathlib
import socket

from os_vif_internalport import exception
from os_vif_internalport.host import waiting

_POLL_S = 0.01
_PREFIX = 'os-vif-internalport/'


@contextlib.contextmanager
def hold(name: str, timeout_s: float) -> Iterator[None]:
    address = _PREFIX + name
    with socket.socket(socket.AF_UNIX) as lock:
        bind = functools.partial(_bind, lock, f'\0{address}')
        if not waiting.until(bind, timeout_s, _POLL_S):
            raise exception.Busy(
                f'its lock was not released within {timeout_s:g} s '
                f'("ss -xap src @{address}" shows who holds it)'
            )
        yield


def held() -> set[str]:
    """Return the name of each lock that any process holds now."""
    sockets = pathlib.Path('/proc/net/unix').read_text(errors='replace')
    names = (line.partition(f' @{_PREFIX}')[2] for line in sockets.split('\n'))
    return {name for name in names if name}


def _bind(lock: socket.socket, address: str) -> bool:
    try:
        lock.bind(address)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
