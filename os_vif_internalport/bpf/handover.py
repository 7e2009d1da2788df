# SPDX-License-Identifier: Apache-2.0
"""The way in from an iptables driver, and the way back, with connections."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Mapping
import errno
import socket
from typing import NamedTuple

from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import conntrack
from os_vif_internalport.bpf import guard
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import programs as programs_
from os_vif_internalport.bpf import rules

_DCCP = 33
# Conntrack could not follow these without numbers that we do not keep.
_LEFT_BEHIND = (socket.IPPROTO_SCTP, _DCCP)


class Heir(NamedTuple):
    slot: int
    sources: frozenset[rules.Source]


def take_connections(
    programs: programs_.Programs, heirs_by_zone: Mapping[int, Heir]
) -> None:
    for zone, each in conntrack.listed() if heirs_by_zone else ():
        if heir := heirs_by_zone.get(zone):
            # Conntrack does not say which end is the guest's.
            is_inward = _claim(heir, each.destination) > _claim(
                heir, each.source
            )
            connections.adopt(programs, heir.slot, layout.Way(is_inward), each)


def _claim(heir: Heir, address: connections.Address) -> int:
    """Return the length of the port's longest prefix for that address."""
    number = int.from_bytes(address.packed.ljust(16, b'\0'), 'big')
    lengths = (
        length
        for _, (version, first, length) in heir.sources
        if version == address.version
        and not (int.from_bytes(first, 'big') ^ number) >> 128 - length
    )
    return max(lengths, default=-1)


def leave(is_forced: bool) -> Iterator[tuple[str, int | None]]:
    """Take the programs off each port that iptables filters, or off all.

    Yield each port's stem, with the number of connections that conntrack was
    given, or with None if the port stays as it is.
    """
    if program := hooks.any_program():
        programs = programs_.Programs(maps_.Maps(program))
        if programs.maps.is_leased():
            raise OSError(
                errno.EBUSY,
                'the agent still runs bpf_hybrid, or did within seconds',
            )
        zones = conntrack.zones()
        for stem, slot in programs.maps.ports().items():
            if stem not in zones and not is_forced:
                yield stem, None
                continue
            count = 0
            if zone := zones.get(stem):
                count = conntrack.create(zone, [*_allowed(programs, slot)])
            let_go(programs.maps, stem, slot)
            yield stem, count
    if not hooks.any_program():
        guard.Guard().remove()


def _allowed(
    programs: programs_.Programs, slot: int
) -> Iterator[connections.Connection]:
    """The table still has the idle connections of rules that are gone."""
    for way, each in connections.listed(programs.maps, slot):
        verdict = connections.verdict_on(programs, slot, way, each)
        if (
            verdict is layout.Verdict.PASS
            and each.protocol not in _LEFT_BEHIND
        ):
            yield each


def let_go(maps: maps_.Maps, stem: str, slot: int) -> None:
    """Leave a port to the guard, for as long as that holds."""
    port = maps.port(slot)
    port.tap = 0
    maps.put_port(slot, port)
    found = hooks.devices(stem)
    with hooks.unless(errno.ENODEV):
        if found.tap:
            hooks.detach(found.tap, hooks.TAP)
    for index in filter(None, (found.qvb, found.qbr)):
        with hooks.unless(errno.ENODEV):
            # The indexed driver has a group of its own.
            if hooks.group(index) in guard.GROUPS:
                hooks.set_group(index, 0)
            hooks.remove_both_hooks(index)
    maps.clear_port(slot)
