# SPDX-License-Identifier: Apache-2.0
"""Where a report comes from, for those who collect a fleet's."""

import functools
import importlib.metadata
import socket


@functools.cache
def labels() -> dict[str, str]:
    return {
        'host': socket.gethostname(),
        'version': importlib.metadata.version('os-vif-internalport'),
    }
