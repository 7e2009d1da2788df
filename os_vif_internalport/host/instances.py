# SPDX-License-Identifier: Apache-2.0
"""Nova's instances, as far as their folders show them.

Nova makes an instance's folder before it plugs a port, also where the instance
is migrating to, and keeps it while the instance is stopped.
"""

from __future__ import annotations

import pathlib


def is_gone(instances_path: str | None, instance_id: str | None) -> bool:
    """Whether the host surely has no such instance."""
    if not (instances_path and instance_id):
        return False
    try:
        names = [path.name for path in pathlib.Path(instances_path).iterdir()]
    except OSError:
        return False
    # During a resize the name has a suffix.
    return not any(name.startswith(instance_id) for name in names)
