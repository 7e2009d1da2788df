# SPDX-License-Identifier: Apache-2.0
"""Every hybrid port of the host, from one look at OVSDB and the devices."""

import collections
from concurrent import futures
import re

from os_vif_internalport.host import host as host_
from os_vif_internalport.host import links
from os_vif_internalport.host import notes
from os_vif_internalport.host import rows
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed

# Names end with the stem: the first 11 characters of the port's id.
_PART = re.compile(r'(?:qbr|qv[botp])([0-9a-f]{8}-[0-9a-f]{2})')
_STEM_LENGTH = 11


def survey(host: host_.Host) -> list[observed.Observed]:
    """Observe all ports. One whose id is lost has its stem for an id."""
    with futures.ThreadPoolExecutor(1) as pool:
        # The privsep daemon does this, so the two can overlap.
        pending = pool.submit(links.read_all)
        all_rows, all_notes = host.ovsdb.read(
            lambda api: (rows.read_all(api), notes.read(api))
        )
        all_links = pending.result()

    port_ids = {
        port_id[:_STEM_LENGTH]: port_id
        for port_id, noted in all_notes.items()
        if noted.converting_to or noted.guarded
    }
    stems = set(port_ids)
    for name in (*all_links, *(row.name for row in all_rows)):
        if part := _PART.fullmatch(name):
            stems.add(part[1])

    rows_by_stem = collections.defaultdict(list)
    for row in all_rows:
        part = _PART.fullmatch(row.name)
        iface_id = row.external_ids.get('iface-id', '')
        stem = part[1] if part else iface_id[:_STEM_LENGTH]
        rows_by_stem[stem].append(row)
        if part and iface_id.startswith(stem):
            port_ids[stem] = iface_id

    found = []
    for stem in sorted(stems):
        port_id = port_ids.get(stem, stem)
        own_rows = [
            row
            for row in rows_by_stem[stem]
            if _PART.fullmatch(row.name)
            or row.external_ids['iface-id'] == port_id
        ]
        port = identity.Identity(
            port_id=port_id,
            iface_id=port_id,
            linux_bridge=identity.device_name('qbr', stem),
            ovs_bridge=own_rows[0].bridge if own_rows else '',
        )
        own_links = {
            name: all_links[name] for name in port.devices if name in all_links
        }
        noted = all_notes.get(port_id, notes.Notes())
        found.append(observed.classify(port, own_rows, own_links, noted))
    return found
