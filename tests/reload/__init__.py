# SPDX-License-Identifier: Apache-2.0
"""These unload a kernel module, so they run only in the lab VM."""

import pathlib

if (
    'root=host rootfstype=virtiofs'
    not in pathlib.Path('/proc/cmdline').read_text()
):
    raise RuntimeError('run these tests with "tools/test reload"')
