# SPDX-License-Identifier: Apache-2.0
"""How a process shows the rest of the host that it is running.

It binds an abstract Unix socket, as for a port's lock. A setting in a file
would not do: the service may not have been restarted since.
"""

import pathlib
import socket
import uuid

DRIVER = 'driver'


def announce(role: str) -> socket.socket:
    """Be present for as long as the socket stays open."""
    held = socket.socket(socket.AF_UNIX)
    held.bind(f'\0{_prefix(role)}{uuid.uuid4()}')
    return held


def is_present(role: str) -> bool:
    sockets = pathlib.Path('/proc/net/unix').read_bytes()
    return f' @{_prefix(role)}'.encode() in sockets


def _prefix(role: str) -> str:
    return f'os-vif-internalport/{role}/'
