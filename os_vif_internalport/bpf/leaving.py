# SPDX-License-Identifier: Apache-2.0
"""The way back to an iptables driver, with connections."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterator
import contextlib
import errno
import socket

from os_vif_internalport import waiting
from os_vif_internalport.bpf import attachment
from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import guard as guard_
from os_vif_internalport.bpf import heartbeat
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import migration
from os_vif_internalport.bpf import ports as ports_
from os_vif_internalport.bpf.bypass import watch as bypass
from os_vif_internalport.contract import verdict
from os_vif_internalport.kernel import conntrack
from os_vif_internalport.kernel import device_groups
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import netlink

_DCCP = 33
# Conntrack could not follow these without numbers that we do not keep.
_LEFT_BEHIND = (socket.IPPROTO_SCTP, _DCCP)
# The daemon of an agent that has just stopped may take a moment to follow.
_LAST_WRITER_S = 3


def leave(objection: Callable[[str], str | None]) -> Iterator[verdict.Release]:
    """Free each port, unless there is an objection for its short id."""
    if not (guard_.read() or any(hooks.programs())):
        return
    with contextlib.closing(guard_.Guard(_LAST_WRITER_S)) as guard:
        _await_end_of_layout_1()
        ports = ports_.Ports(guard)
        ports.maps.beat(0)
        ports.recover()
        bypass.tidy(ports, None)
        guard.place(ports.by_short_id)
        zones = conntrack.zones()
        subports = ports.subports()
        for port in ports.all():
            if port.short_id in subports:
                continue
            reason = (
                objection(port.short_id)
                if ports_.exists(port.short_id)
                else None
            )
            if reason:
                yield verdict.Release(port.short_id, reason)
                continue
            count = _hand_over(ports, port, zones.get(port.short_id, 0))
            _free(ports, port)
            yield verdict.Release(port.short_id, None, count)
        # A subport stays for as long as its parent does.
        for short_id in subports - ports.subports():
            _free(ports, ports.by_short_id[short_id])
            yield verdict.Release(short_id, None)
        guard.remark(ports.remarks())
        # An agent that stopped before its first rules had only marked these.
        for short_id in hooks.short_ids() - ports.by_short_id.keys():
            _unmark(short_id)
        if not ports.by_short_id:
            guard.remove()


def _await_end_of_layout_1() -> None:
    """An agent that writes that takes no lock. Only its heartbeat shows it."""

    def has_ended() -> bool:
        state = guard_.read()
        is_beating = state and state.has_heartbeat
        return not (
            is_beating and any(map(migration.is_old, hooks.programs()))
        )

    if not waiting.until(has_ended, heartbeat.VALID_S + 1, poll_s=0.5):
        raise OSError(errno.EAGAIN, 'an agent still runs bpf_hybrid here')


def _hand_over(
    ports: ports_.Ports, port: attachment.Attachment, zone: int
) -> int:
    if not zone:
        return 0
    # The table still has the idle connections of rules that are gone.
    allowed = (
        each
        for direction, each in connections.listed(ports.maps, port.slot)
        if each.protocol not in _LEFT_BEHIND
        and connections.verdict_on(ports.programs, port.slot, direction, each)
        is layout.Verdict.PASS
    )
    return conntrack.add(zone, allowed)


def _free(ports: ports_.Ports, port: attachment.Attachment) -> None:
    ports.guard.forget([port.short_id])
    _unmark(port.short_id)
    ports.remove(port.short_id)


def _unmark(short_id: str) -> None:
    """The indexed driver passes a trunk's tagged frames by this group."""
    with netlink.unless(errno.ENODEV):
        qvb = hooks.devices(short_id).qvb
        if qvb and links.get(qvb).group == device_groups.FILTERED:
            links.set_group(qvb, device_groups.TAKEN_UP)
