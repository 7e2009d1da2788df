# SPDX-License-Identifier: Apache-2.0
"""Lets Nova find ``compute_driver = internalport.InternalPortDriver``.

Nova looks for drivers only under ``nova.virt``. A file installed there would
shadow an editable Nova, as DevStack has it, so we extend that package's
search path instead. nova-compute loads os-vif's plugins before its driver.
"""

import importlib
import pathlib
import sys

_DRIVERS = str(pathlib.Path(__file__).parent / 'nova' / 'virt')


def publish_driver() -> None:
    """Do nothing, unless this process has already imported Nova."""
    if 'nova' in sys.modules:
        search_path = importlib.import_module('nova.virt').__path__
        if _DRIVERS not in search_path:
            search_path.append(_DRIVERS)
