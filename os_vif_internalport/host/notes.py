# SPDX-License-Identifier: Apache-2.0
"""What we must remember of a port while it has no row, or between rows.

Each note is a key of the Open_vSwitch table's external_ids::

    internalport-kind-<port id>    = <kind>,<expiry in Unix time>
    internalport-keep-<port id>    = <kind>
    internalport-convert-<port id> = <kind>,<MAC address>

kind
    A hard reboot is an unplug and a plug. Neutron's agent knows a port that
    came back by its OVS name, and if that name has changed it handles the add
    first and the removal second, which deletes the running guest's firewall
    rules. So unplug notes the kind, and plug makes the same kind again.
keep
    A plugged port is not of the kind that new ports get. Its row says so too,
    but neutron-ovs-cleanup deletes that at a boot of the host.
convert
    A conversion to this kind is under way. It takes the MAC address off the
    port's row for a moment.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import time

from os_vif_internalport.host import ovsdb

# The danger of a changed kind lasts for as long as the agent is stalled.
_KIND_LIFETIME_S = 24 * 3600


class Topic(enum.Enum):
    KIND = 'kind'
    KEEP = 'keep'
    CONVERT = 'convert'

    def key(self, port_id: str) -> str:
        return f'internalport-{self.value}-{port_id}'


@dataclasses.dataclass(frozen=True)
class Notes:
    kind: str | None = None
    kept_kind: str | None = None
    converting_to: str | None = None
    mac: str | None = None


def read(api: ovsdb.Database) -> dict[str, Notes]:
    """Return the notes of every port that has any, by its id."""
    found: dict[str, Notes] = collections.defaultdict(Notes)
    for key, value in api.root.external_ids.items():
        owner, topic, port_id = [*key.split('-', 2), '', ''][:3]
        if owner != 'internalport':
            continue
        kind, _, rest = value.partition(',')
        noted = found[port_id]
        if topic == Topic.KIND.value and not _expired(value):
            found[port_id] = dataclasses.replace(noted, kind=kind)
        elif topic == Topic.KEEP.value:
            found[port_id] = dataclasses.replace(noted, kept_kind=kind)
        elif topic == Topic.CONVERT.value:
            found[port_id] = dataclasses.replace(
                noted, converting_to=kind, mac=rest
            )
    return dict(found)


def note_kind(api: ovsdb.Api, port_id: str, kind: str | None) -> None:
    """Note a port's kind or forget it, and sweep out what has expired."""
    for key, value in api.root.external_ids.items():
        if key.startswith(Topic.KIND.key('')) and _expired(value):
            api.root.delkey('external_ids', key)
    if kind:
        expiry = int(time.time()) + _KIND_LIFETIME_S
        _note(api, Topic.KIND, port_id, f'{kind},{expiry}')
    else:
        forget(api, Topic.KIND, port_id)


def note_conversion(api: ovsdb.Api, port_id: str, kind: str, mac: str) -> None:
    _note(api, Topic.CONVERT, port_id, f'{kind},{mac}')


def note_kept_kind(api: ovsdb.Api, port_id: str, kind: str | None) -> None:
    if kind:
        _note(api, Topic.KEEP, port_id, kind)
    else:
        forget(api, Topic.KEEP, port_id)


def forget(api: ovsdb.Api, topic: Topic, port_id: str) -> None:
    api.root.delkey('external_ids', topic.key(port_id))


def _note(api: ovsdb.Api, topic: Topic, port_id: str, value: str) -> None:
    api.root.setkey('external_ids', topic.key(port_id), value)


def _expired(kind_note: str) -> bool:
    expiry = kind_note.partition(',')[2]
    return not expiry.isdecimal() or int(expiry) <= time.time()
