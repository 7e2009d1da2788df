# SPDX-License-Identifier: Apache-2.0
"""Holds programs on a card: by tcx, or before Linux 6.6 as tc's filters.

Every packet of the host passes them, and tcx is the cheaper to pass. A card
drops packets while it gets or loses a qdisc, so filters are replaced in place.
"""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import errno
import socket

from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import tc

_NAME = 'internalport-bypass'
_SIDES = (tc.INGRESS, tc.EGRESS)
_PRIORITY = 1
_OUR_MAPS = {'clearance', 'tunnel_ports'}


def attach(index: int, programs: Sequence[libbpf.Program]) -> None:
    """The first goes on its ingress, and any second on its egress."""
    if (ids := libbpf.tcx_ids(index)) is None:
        tc.add_qdisc(index, 'clsact')
        for side, program in zip(_SIDES, programs):
            if [f.program_id for f in tc.filters(index, side)] != [program.id]:
                tc.put_bpf(index, side, _PRIORITY, program.fd, _NAME, 0)
    elif ids != [program.id for program in programs]:
        detach(index)
        for side, program in zip(libbpf.TCX_SIDES, programs):
            program.attach_tcx(index, side)


def detach(index: int) -> None:
    with netlink.unless(errno.ENODEV, errno.ENOENT, errno.EINVAL):
        for program in _ours_in_tcx(index):
            program.detach_tcx(index)
        names = {s: [f.name for f in tc.filters(index, s)] for s in _SIDES}
        if {name for its in names.values() for name in its} == {_NAME}:
            tc.delete_qdisc(index, 'clsact')
            return
        for side in (side for side in _SIDES if _NAME in names[side]):
            tc.delete_bpf(index, side, _PRIORITY)


def hooked() -> set[int]:
    """Return the devices that may have an earlier agent's programs."""
    with_filters = tc.with_clsact()
    return {
        index
        for index, name in socket.if_nameindex()
        if not name.startswith(hooks.PREFIXES)
        and (index in with_filters or libbpf.tcx_ids(index))
    }


def is_shared(index: int) -> bool:
    """Whether another program has filters or tcx programs on it."""
    return any(
        each.name != _NAME
        for side in _SIDES
        for each in tc.filters(index, side)
    ) or len(libbpf.tcx_ids(index) or ()) > len([*_ours_in_tcx(index)])


def _ours_in_tcx(index: int) -> Iterator[libbpf.Program]:
    for program_id in libbpf.tcx_ids(index) or ():
        # It has gone, or it is another's that we may not look at.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            program = libbpf.Program.by_id(program_id)
            if program.maps().keys() >= _OUR_MAPS:
                yield program
