# SPDX-License-Identifier: Apache-2.0
"""Waits for the cloud, within Tempest's time-outs."""

from collections.abc import Callable
from typing import cast
from typing import TypeVar

from tempest import config
import tenacity

from os_vif_internalport.bench.cloud import shell

CONF = config.CONF

_T = TypeVar('_T')


def until(look: Callable[[], _T | None], what: str) -> _T:
    """Return the first true result of ``look``."""
    timeout_s = CONF.compute.build_timeout
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda found: not found),
        stop=tenacity.stop_after_delay(timeout_s),
        wait=tenacity.wait_fixed(CONF.compute.build_interval),
    )
    try:
        return cast(_T, retrying(look))
    except tenacity.RetryError:
        raise shell.Error(
            f'waited {timeout_s} s in vain until {what}'
        ) from None
