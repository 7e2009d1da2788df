# SPDX-License-Identifier: Apache-2.0
"""Nova's tests run with the concurrency of that release's nova-compute."""

import nova.cmd.compute  # noqa: F401
