# SPDX-License-Identifier: Apache-2.0
"""Waits for the cloud, within Tempest's time-outs."""

from collections.abc import Callable
import time
from typing import TypeVar

from tempest import config

from os_vif_internalport.bench.cloud import shell

CONF = config.CONF

_T = TypeVar('_T')


def until(look: Callable[[], _T | None], what: str) -> _T:
    """Return the first true result of ``look``."""
    timeout_s = CONF.compute.build_timeout
    deadline = time.monotonic() + timeout_s
    while not (found := look()):
        if time.monotonic() > deadline:
            raise shell.Error(f'waited {timeout_s} s in vain until {what}')
        time.sleep(CONF.compute.build_interval)
    return found
