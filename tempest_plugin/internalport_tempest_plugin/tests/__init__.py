# SPDX-License-Identifier: Apache-2.0
"""The tests, for those who have installed the extra "tempest"."""

from __future__ import annotations

import importlib.util
import logging
import pathlib
import sys
import unittest

_EXTRA = 'jinja2 jsonschema matplotlib msgspec regex scipy simpleeval'


def load_tests(
    loader: unittest.TestLoader, tests: unittest.TestSuite, pattern: str | None
) -> unittest.TestSuite:
    """One module that cannot be imported would stop every Tempest run."""
    has_extra = all(map(importlib.util.find_spec, _EXTRA.split()))
    if sys.version_info < (3, 11) or not has_extra:
        logging.getLogger(__name__).warning(
            'The tests of os-vif-internalport are left out. They need its '
            'extra "tempest", and Python 3.11 or later'
        )
        return tests
    here = pathlib.Path(__file__).parent
    return loader.discover(
        str(here), pattern or 'test*.py', str(here.parents[1])
    )
