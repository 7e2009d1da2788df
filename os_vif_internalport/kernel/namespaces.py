# SPDX-License-Identifier: Apache-2.0
"""A network namespace in which to try things."""

import ctypes
import os

_CLONE_NEWNET = 0x40000000


def leave_the_host() -> None:
    """Give this thread, and all that it starts, a network of their own."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        cause = os.strerror(ctypes.get_errno())
        raise OSError(f'cannot make a network namespace: {cause}. Be root')
