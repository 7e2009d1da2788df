# SPDX-License-Identifier: Apache-2.0
"""How a process shows the rest of the host that it is running.

It holds one of its role's locks. A setting in a file would not do: the
service may not have been restarted since.
"""

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib

from os_vif_internalport import exception
from os_vif_internalport.kernel import locks

DRIVER = locks.DRIVERS


@contextlib.contextmanager
def announce(role: Sequence[str]) -> Iterator[None]:
    """Be present for as long as the context lasts."""
    with contextlib.ExitStack() as holding:
        for name in role:
            with contextlib.suppress(exception.Busy):
                holding.enter_context(locks.hold(name, 0))
                break
        else:
            raise exception.Busy(f'{len(role)} such processes run already')
        yield


def is_present(role: Sequence[str]) -> bool:
    held = locks.held()
    return any(name in held for name in role)
