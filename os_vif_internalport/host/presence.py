# SPDX-License-Identifier: Apache-2.0
"""How a process shows the rest of the host that it is running.

It holds a lock that nobody else wants. A setting in a file would not do: the
service may not have been restarted since.
"""

import contextlib
import uuid

from os_vif_internalport.host import locks

DRIVER = 'driver'


def announce(role: str) -> contextlib.AbstractContextManager[None]:
    """Be present for as long as the context lasts."""
    return locks.hold(f'{role}/{uuid.uuid4()}', 0)


def is_present(role: str) -> bool:
    return any(name.startswith(f'{role}/') for name in locks.held())
