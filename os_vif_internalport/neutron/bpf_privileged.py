# SPDX-License-Identifier: Apache-2.0
"""The BPF driver's half in the agent's privsep daemon.

The firewall lives there, and the daemon ends with the agent. So the lease is
renewed however busy the agent is, and no longer than it runs.
"""

from __future__ import annotations

from collections.abc import Callable
import json
from typing import Any
from typing import cast
from typing import TypeVar

from neutron import privileged

from os_vif_internalport.bpf import firewall
from os_vif_internalport.bpf import metrics
from os_vif_internalport.neutron import bpf_rules

_Function = TypeVar('_Function', bound=Callable[..., Any])

_running: list[firewall.Firewall] = []


def _entrypoint(function: _Function) -> _Function:
    """Join Neutron's own context, which sudoers and rootwrap already allow."""
    context = privileged.default
    prefix, context.prefix = context.prefix, __name__
    try:
        return cast(_Function, context.entrypoint(function))
    finally:
        context.prefix = prefix


@_entrypoint
def start(connections_per_port: int, metrics_file: str | None) -> None:
    if not _running:
        _running.append(firewall.Firewall(connections_per_port))
        if metrics_file:
            metrics.publish(_running[0].reports, metrics_file)


@_entrypoint
def apply(changes: str) -> bool:
    """Return False if this is a new daemon, which has to be started."""
    if not _running:
        return False
    given = json.loads(changes)
    groups = {
        name: bpf_rules.group(f'the group {name}', rules)
        for name, rules in given['groups'].items()
    }
    _running[0].apply(
        {
            stem: port and bpf_rules.port(port, groups)
            for stem, port in given['ports'].items()
        },
        {
            name: bpf_rules.members(f'the group {name}', addresses)
            for name, addresses in given['members'].items()
        },
    )
    return True


@_entrypoint
def begin_takeover() -> None:
    _running[0].begin_takeover()


@_entrypoint
def end_takeover() -> None:
    _running[0].end_takeover()
