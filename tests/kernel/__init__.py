# SPDX-License-Identifier: Apache-2.0
import gc
import os
import pathlib

FULL = bool(os.environ.get('INTERNALPORT_TEST_FULL'))

_HERE = pathlib.Path(__file__).parent


def load_tests(loader, tests, pattern):
    # The switches of "bench" would share the kernel's datapath with the one
    # that later tests keep. Neutron's QoS driver leaves threads that slow
    # every test after it.
    for folder in sorted(_HERE.glob('*/__init__.py'), key=_order):
        tests.addTests(
            loader.discover(folder.parent, pattern, _HERE.parents[1])
        )
    # In the lab VM, one collection of all that was imported takes seconds.
    gc.freeze()
    return tests


def _order(path):
    return path.parent.name == 'operate', path.parent.name
