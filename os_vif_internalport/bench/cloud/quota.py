# SPDX-License-Identifier: Apache-2.0
"""Whether a project has room for a run, asked before anything is made."""

from collections.abc import Iterator
from collections.abc import Mapping
from typing import Any

from os_vif_internalport.bench.cloud import shell

# The names of each limit of Nova's, and of what is used of it.
_COMPUTE = {
    'instances': ('maxTotalInstances', 'totalInstancesUsed'),
    'cores': ('maxTotalCores', 'totalCoresUsed'),
    'ram': ('maxTotalRAMSize', 'totalRAMUsed'),
    'server_groups': ('maxServerGroups', 'totalServerGroupsUsed'),
    'server_group_members': ('maxServerGroupMembers', ''),
}


def require(api: Any, needs: Mapping[str, int]) -> None:
    """``needs`` has Nova's and Neutron's names for their quotas."""
    short = [
        f'{name}: {needs[name]} needed, {max(limit - used, 0)} of {limit} free'
        for name, limit, used in _quotas(api)
        if 0 <= limit < used + needs.get(name, 0) and needs.get(name)
    ]
    if short:
        lines = '\n'.join(short)
        raise shell.Error(f"the project's quota is too small:\n{lines}")


def _quotas(api: Any) -> Iterator[tuple[str, int, int]]:
    # A cloud that keeps its quotas to itself will refuse in due course.
    if reply := api.compute.get('/limits'):
        limits = reply.json()['limits']['absolute']
        for name, (limit, used) in _COMPUTE.items():
            yield name, limits.get(limit, -1), limits.get(used, 0)
    if reply := api.network.get(f'/quotas/{api.current_project_id}/details'):
        for name, own in reply.json()['quota'].items():
            yield name, own['limit'], own['used'] + own['reserved']
