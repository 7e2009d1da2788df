# SPDX-License-Identifier: Apache-2.0
"""Every hybrid port of the host, from one look at OVSDB and the devices."""

from __future__ import annotations

import collections
from collections.abc import Sequence
import dataclasses
from typing import TypeVar
from typing import Union

from os_vif_internalport import exception
from os_vif_internalport import names
from os_vif_internalport.contract import trunks
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import notes
from os_vif_internalport.host import ovsdb
from os_vif_internalport.host import rows
from os_vif_internalport.kernel import links
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed


@dataclasses.dataclass(frozen=True)
class Subport:
    """A trunk's. It has no devices but its parent's."""

    parent: observed.Observed
    wired: trunks.Subport


T = TypeVar('T', bound=Union[observed.Observed, Subport])


def survey(host: host_.Host) -> list[observed.Observed]:
    """Observe all ports. One whose id is lost has its short id for an id."""
    return _ports(host, host.copy_ovsdb())


def with_subports(host: host_.Host) -> list[observed.Observed | Subport]:
    database = host.copy_ovsdb()
    ports, wired = _ports(host, database), trunks.read(database.root)
    return [
        *ports,
        *(
            Subport(now, each)
            for now in ports
            for each in wired.get(now.port.port_id, ())
        ),
    ]


def _ports(
    host: host_.Host, database: ovsdb.Database
) -> list[observed.Observed]:
    all_rows, all_notes = rows.read_all(database), notes.read(database)
    all_links = links.read_all()

    port_ids = {
        names.short_id(port_id): port_id
        for port_id, noted in all_notes.items()
        if noted.converting_to
    }
    short_ids = set(port_ids)
    for name in (*all_links, *(row.name for row in all_rows)):
        if own_short_id := _short_id(name):
            short_ids.add(own_short_id)

    rows_by_short_id = collections.defaultdict(list)
    for row in all_rows:
        own_short_id = _short_id(row.name)
        iface_id = row.external_ids.get('iface-id', '')
        short_id = own_short_id or names.short_id(iface_id)
        rows_by_short_id[short_id].append(row)
        if own_short_id and iface_id.startswith(short_id):
            port_ids[short_id] = iface_id

    found = []
    for short_id in sorted(short_ids):
        port_id = port_ids.get(short_id, short_id)
        own_rows = [
            row
            for row in rows_by_short_id[short_id]
            if _short_id(row.name) or row.external_ids['iface-id'] == port_id
        ]
        port = identity.Identity(
            port_id=port_id,
            iface_id=port_id,
            linux_bridge=identity.device_name('qbr', short_id),
            ovs_bridge=own_rows[0].bridge if own_rows else '',
        )
        own_links = {
            name: all_links[name] for name in port.devices if name in all_links
        }
        noted = all_notes.get(port_id, notes.Notes())
        now = observed.classify(port, own_rows, own_links, noted)
        found.append(observed.with_instance(host, now))
    return found


def select(
    found: Sequence[T],
    port_ids: Sequence[str],
    instance_ids: Sequence[str] = (),
) -> list[T]:
    """Return the ports that are named, or all if none is.

    A port's name is its id, its short id, or the name of one of its devices.
    """
    named = {bare(each): 'hybrid port' for each in port_ids}
    named |= {each.lower(): 'instance' for each in instance_ids}
    chosen, unknown = [], set(named)
    for now in found:
        own = _names(now)
        unknown -= own
        if not named or own & named.keys():
            chosen.append(now)
    if unknown:
        listed = ', '.join(f'{named[each]} {each}' for each in sorted(unknown))
        raise exception.Error(
            f'this host has no {listed}: "internalport status" lists its ports'
        )
    return chosen


def id_of(now: observed.Observed | Subport) -> str:
    return now.wired.port_id if isinstance(now, Subport) else now.port.port_id


def _names(now: observed.Observed | Subport) -> set[str | None]:
    plugged = now.parent if isinstance(now, Subport) else now
    return {id_of(now), names.short_id(id_of(now)), plugged.instance_id}


def bare(name: str) -> str:
    """Return the id in what a user calls a port."""
    device = links.NAME.fullmatch(name.lower())
    return device[2] if device else name.lower()


def _short_id(name: str) -> str | None:
    """Every kind of port has a tap, so that alone shows no hybrid one."""
    device = links.NAME.fullmatch(name)
    return device[2] if device and device[1] != 'tap' else None
