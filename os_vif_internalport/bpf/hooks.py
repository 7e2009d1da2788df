# SPDX-License-Identifier: Apache-2.0
"""A hybrid port's devices, and the tc filters that hold the programs.

They are cls_bpf filters, as tcx would run before a tap's policing.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
import concurrent.futures
import errno
import socket
from typing import NamedTuple

from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import notices
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import namespaces
from os_vif_internalport.kernel import tc

PREFIXES = ('qvb', 'qbr', 'tap')


class Hook(NamedTuple):
    program: str
    parent: int
    priority: int


QVB = (Hook('qvb_ingress', tc.INGRESS, 1), Hook('qvb_egress', tc.EGRESS, 1))
QBR = (Hook('qbr_either', tc.INGRESS, 1), Hook('qbr_either', tc.EGRESS, 1))
# Last, after the policing that libvirt sets for a flavor's quota.
TAP = (Hook('tap_ingress', tc.INGRESS, 0xFFF0),)


class Devices(NamedTuple):
    """Their indexes, or 0."""

    qvb: int
    qbr: int
    tap: int


class Filter(NamedTuple):
    priority: int
    kind: str
    #: 0 for another program's.
    program_id: int = 0
    notices: frozenset[notices.Notice] = frozenset()


def short_ids() -> set[str]:
    """Return what follows the prefix, in hybrid ports' device names."""
    names = (name for _, name in socket.if_nameindex())
    return {name[3:] for name in names if name[:3] in ('qvb', 'qbr')}


def devices(short_id: str) -> Devices:
    return Devices(*(links.index_of(p + short_id) for p in PREFIXES))


def filters(index: int, hook: Hook) -> Iterator[Filter]:
    """Yield all that are on that side of a device, in the order they run."""
    for priority, kind, name, program_id in tc.filters(index, hook.parent):
        if (said := notices.in_filter_name(name)) is None:
            yield Filter(priority, kind)
        else:
            yield Filter(priority, kind, program_id, said)


def attached(index: int, hook: Hook) -> Filter | None:
    """Return our filter, if it is there."""
    return next((f for f in filters(index, hook) if f.program_id), None)


def programs() -> Iterator[libbpf.Program]:
    """Yield each that an earlier agent has attached."""
    seen = set()
    for short_id in short_ids():
        for index, wanted in zip(devices(short_id), (QVB, QBR, TAP)):
            for hook in wanted if index else ():
                found = attached(index, hook)
                if found and found.program_id not in seen:
                    seen.add(found.program_id)
                    yield libbpf.Program.by_id(found.program_id)


def require_support(program: libbpf.Program) -> None:
    """Try a filter, in a network namespace that ends with its thread."""

    def attach_to_loopback() -> None:
        namespaces.leave_the_host()
        add_both_hooks(1)
        attach(1, TAP[0], program, 0)

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(attach_to_loopback).result()
        except OSError as error:
            cause = error.strerror or error
            reason = f'sch_ingress and cls_bpf are needed: {cause}'
            raise OSError(error.errno or errno.EPERM, reason) from None


def add_both_hooks(index: int) -> None:
    # The qdisc "ingress" would take a filter for egress as one for ingress.
    tc.delete_qdisc(index, 'ingress')
    tc.add_qdisc(index, 'clsact')


def attach(
    index: int,
    hook: Hook,
    program: libbpf.Program,
    slot: int,
    said: Iterable[notices.Notice] = (),
) -> None:
    name = notices.filter_name(said)
    tc.put_bpf(index, hook.parent, hook.priority, program.fd, name, slot)


def detach(index: int, hooks: tuple[Hook, ...]) -> None:
    for hook in hooks:
        if attached(index, hook):
            tc.delete_bpf(index, hook.parent, hook.priority)
