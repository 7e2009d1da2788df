# SPDX-License-Identifier: Apache-2.0
"""Notes in OVSDB of the kind of link that an unplugged port had.

A hard reboot is an unplug and a plug. Neutron's agent knows a port that came
back by its OVS name, and if that name has changed it handles the add first
and the removal second, which deletes the running guest's firewall rules. So
unplug leaves a note, and plug makes the same kind of link again.

A note is a key of the Open_vSwitch table's external_ids::

    internalport-kind-<port id> = <kind>,<expiry in Unix time>
"""

import time

from os_vif_internalport.host import ovsdb

# The danger lasts for as long as the agent is stalled.
LIFETIME_S = 24 * 3600

_PREFIX = 'internalport-kind-'


def read(api: ovsdb.Api, port_id: str) -> str | None:
    return _live_kind(api.root.external_ids.get(_PREFIX + port_id, ''))


def write(api: ovsdb.Api, port_id: str, kind: str | None) -> None:
    """Leave or withdraw a port's note, and sweep out those that expired."""
    own = _PREFIX + port_id
    for key, note in api.root.external_ids.items():
        if key == own or (key.startswith(_PREFIX) and not _live_kind(note)):
            api.root.delkey('external_ids', key)
    if kind:
        expiry = int(time.time()) + LIFETIME_S
        api.root.setkey('external_ids', own, f'{kind},{expiry}')


def _live_kind(note: str) -> str | None:
    kind, _, expiry = note.partition(',')
    return kind if expiry.isdecimal() and int(expiry) > time.time() else None
