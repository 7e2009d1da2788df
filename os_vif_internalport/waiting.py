# SPDX-License-Identifier: Apache-2.0
"""Waits for what sends no news."""

from collections.abc import Callable

import tenacity


def until(
    condition: Callable[[], bool], timeout_s: float, poll_s: float
) -> bool:
    """Return whether the condition came true. It is tried at least once."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_not_result(bool),
        stop=tenacity.stop_after_delay(timeout_s),
        wait=tenacity.wait_fixed(poll_s),
        retry_error_callback=lambda state: False,
    )
    return retrying(condition)
