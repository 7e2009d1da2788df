# SPDX-License-Identifier: Apache-2.0
"""The BPF driver's half in the agent's privsep daemon.

The firewall lives there, and the daemon ends with the agent. So the lease is
renewed however busy the agent is, and no longer than it runs.
"""

from __future__ import annotations

import json

from os_vif_internalport.bpf import firewall
from os_vif_internalport.bpf import metrics
from os_vif_internalport.neutron import bpf_rules
from os_vif_internalport.neutron import privsep

_running: list[firewall.Firewall] = []


@privsep.entrypoint
def start(connections_per_port: int, metrics_file: str | None) -> None:
    if not _running:
        _running.append(firewall.Firewall(connections_per_port))
        if metrics_file:
            metrics.publish(_running[0].reports, metrics_file)


@privsep.entrypoint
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
        given['taken_up'],
    )
    return True


@privsep.entrypoint
def begin_takeover() -> None:
    _running[0].begin_takeover()


@privsep.entrypoint
def end_takeover() -> None:
    _running[0].end_takeover()
