# SPDX-License-Identifier: Apache-2.0
"""Tests that run inside ``tools/cloud``."""

import pathlib
import unittest

from tests.cloud import cloud


def _each(suite):
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from _each(test)
        else:
            yield test


def load_tests(loader, tests, pattern):
    """Find every test, and leave out those meant for another run."""
    here = pathlib.Path(__file__).parent
    found = loader.discover(here, pattern or 'test*.py', here.parents[1])
    return loader.suiteClass(
        test for test in _each(found) if cloud.is_wanted(test)
    )
