# SPDX-License-Identifier: Apache-2.0
"""Has the BPF program judge one packet, by the live maps. This takes root."""

from __future__ import annotations

import errno
import os

from os_vif_internalport import names
from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import programs
from os_vif_internalport.bpf.policy import tries
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from os_vif_internalport.contract import view

_ECHO = {4: 8, 6: 128}
_WORDS = {
    layout.Verdict.PASS: "the port's rules allow it",
    layout.Verdict.CLOSED: 'it is closed: see "internalport status"',
    layout.Verdict.SPOOFED: "its source's address and MAC are not the port's",
    layout.Verdict.SERVER: 'the guest poses as a DHCP server or a router',
    layout.Verdict.NO_RULE: 'no rule of its security groups allows it',
}


def ask(port: names.Port, asked: query.Question) -> query.Explanation:
    if asked.is_established:
        return view.Blind(
            'the BPF firewall can be asked only about a first packet'
        ).explain(port, asked)
    if os.geteuid() or not (attached := next(hooks.programs(), None)):
        raise OSError(
            errno.EPERM, "only root can read the BPF firewall's maps"
        )
    loaded = programs.Programs(maps_.Maps(attached))
    slot = loaded.maps.ports()[port.tap.removeprefix('tap')]
    version = asked.remote.version
    guest = asked.guest or tries.own_address(loaded.maps, slot, version)
    # The program takes a MAC of zeros for the port's own.
    mac = (asked.guest_mac or 0).to_bytes(6, 'big')
    numbers = (asked.source_port, asked.destination_port)
    if asked.protocol == protocols.ICMP[version]:
        kind = _ECHO[version] if asked.icmp_type is None else asked.icmp_type
        numbers = (0, kind << 8 | asked.icmp_code)
    direction, ends = layout.Direction.TO_GUEST, (asked.remote, guest)
    if asked.direction is query.Direction.EGRESS:
        direction, ends = layout.Direction.FROM_GUEST, ends[::-1]
    opening = connections.Connection(asked.protocol, *ends, *numbers, False, 0)
    found = connections.verdict_on(loaded, slot, direction, opening, mac)
    protocol = protocols.protocol_name(asked.protocol)
    return query.Explanation(
        query.Fate.DROPPED if found else query.Fate.PASSED,
        f'{protocol} from {ends[0]} to {ends[1]}',
        (_WORDS[found],),
        f'the BPF program on {port.qvb}',
    )
