# SPDX-License-Identifier: Apache-2.0
"""What shows of the BPF firewall without libbpf, which Nova may lack."""

from __future__ import annotations

from typing import NamedTuple

from os_vif_internalport.bpf import guard
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import notices
from os_vif_internalport.bpf.inspection import asking
from os_vif_internalport.bpf.inspection import auditor as audit
from os_vif_internalport.contract import view
from os_vif_internalport.kernel import device_groups
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import privileged
from os_vif_internalport.kernel import tc

Notice = notices.Notice


class State(NamedTuple):
    has_heartbeat: bool
    #: The short ids of the ports that the guard knows by name.
    short_ids: frozenset[str]
    #: Of the devices that have our program on both hooks, by index.
    hooked: dict[int, audit.Hooks]
    #: What the agent says of trunks, or None if its table is gone.
    remarks: frozenset[notices.Remark] | None


@privileged.entrypoint
def _read_guard() -> guard.State | None:
    return guard.read()


def has_heartbeat() -> bool:
    found = _read_guard()
    return bool(found and found[0])


def state() -> State | None:
    """Return None on a host that does not have this firewall."""
    found = _read_guard()
    has_heartbeat, short_ids, said = found or (False, [], [])
    hooked = {
        index: seen
        for index in tc.with_clsact()
        if (seen := read_hooks(index))
    }
    if not (found or hooked):
        return None
    remarks = frozenset(notices.Remark(*each) for each in said)
    return State(
        has_heartbeat, frozenset(short_ids), hooked, remarks if found else None
    )


def read(beneath: view.View) -> view.View:
    """Return what is beneath it, if it is not there."""
    if (found := state()) is None:
        return beneath
    qvbs = [
        each for each in links.read_all().values() if each.name[:3] == 'qvb'
    ]
    return audit.Bpf(
        filtered={
            each.name: found.hooked[each.index]
            for each in qvbs
            if each.index in found.hooked
        },
        exempt={
            each.name for each in qvbs if each.group in device_groups.OF_BPF
        },
        known={f'qvb{short_id}' for short_id in found.short_ids},
        has_heartbeat=found.has_heartbeat,
        remarks=found.remarks,
        beneath=beneath,
        ask=asking.ask,
    )


def read_hooks(index: int) -> audit.Hooks | None:
    """Return None unless both sides of the device have our program."""
    said: set[Notice] = set()
    ahead = []
    for side, hook in zip(('ingress', 'egress'), hooks.QVB):
        for each in hooks.filters(index, hook):
            if each.program_id:
                said |= each.notices
                break
            ahead.append(
                f'a {each.kind} filter of priority {each.priority} on {side}'
            )
        else:
            return None
    if Notice.TCX in said:
        ahead.append('a tcx program')
    return audit.Hooks(frozenset(said), tuple(ahead))
