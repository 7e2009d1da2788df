# SPDX-License-Identifier: Apache-2.0
"""Network namespaces, for one thread."""

from collections.abc import Iterator
import contextlib
import ctypes
import os
import pathlib

_CLONE_NEWNET = 0x40000000
_OWN = pathlib.Path('/proc/thread-self/ns/net')


def leave_the_host() -> None:
    """Give this thread, and all that it starts, a network of their own."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        cause = os.strerror(ctypes.get_errno())
        raise OSError(f'cannot make a network namespace: {cause}. Be root')


@contextlib.contextmanager
def inside(path: pathlib.Path) -> Iterator[None]:
    with _OWN.open() as home, path.open() as other:
        _enter(other.fileno())
        try:
            yield
        finally:
            _enter(home.fileno())


def _enter(fd: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(fd, _CLONE_NEWNET):
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
