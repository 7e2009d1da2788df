# SPDX-License-Identifier: Apache-2.0
"""Keeps the file descriptors that come by the hundred out of others' way."""

import fcntl
import os
import resource
import socket

# rootwrap allows no more, and select() takes no higher one.
_USUAL_LIMIT = 1024
_MOST = 1 << 16


def set_aside(fd: int) -> int:
    """Return a high one in its place. Close it, even on an OSError."""
    try:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft < min(hard, _MOST):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (min(hard, _MOST), hard)
            )
        return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, _USUAL_LIMIT)
    finally:
        os.close(fd)


def socket_aside(given: socket.socket) -> socket.socket:
    return socket.socket(fileno=set_aside(given.detach()))
