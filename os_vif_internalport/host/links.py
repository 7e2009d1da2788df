# SPDX-License-Identifier: Apache-2.0
"""The host's network devices, as the kernel reports them."""

from collections.abc import Iterable
import dataclasses
import json
import socket
import subprocess
from typing import Any

from os_vif_internalport.host import privileged
from os_vif_internalport.host import sysctls


@dataclasses.dataclass(frozen=True)
class Link:
    name: str
    index: int
    #: As ``ip -details link`` has it. A physical device has none.
    kind: str | None
    up: bool
    mtu: int
    master_index: int | None
    peer_index: int | None
    #: The host takes no address here, and answers no ARP.
    silent: bool
    #: A bridge without ageing, STP or multicast snooping.
    is_plain_bridge: bool


def read(names: Iterable[str]) -> dict[str, Link]:
    """Return those of the devices that exist, by name."""
    found = privileged.read(list(names))
    return {fields['name']: Link(**fields) for fields in found}


def read_all() -> dict[str, Link]:
    """Return every device, by name."""
    return {fields['name']: Link(**fields) for fields in _describe_all()}


@privileged.context.entrypoint
def _describe_all() -> list[dict[str, Any]]:
    # pyroute2 takes a millisecond or two to decode a device, and a full host
    # has thousands. ip lists a thousand in 40 ms.
    listing = json.loads(
        subprocess.check_output(['ip', '-json', '-details', 'link', 'show'])
    )
    indexes = {each['ifname']: each['ifindex'] for each in listing}
    return [_describe(each, indexes) for each in listing]


def _describe(device: Any, indexes: dict[str, int]) -> dict[str, Any]:
    info = device.get('linkinfo', {})
    kind, data = info.get('info_kind'), info.get('info_data', {})
    settings = map(data.get, ('ageing_time', 'stp_state', 'mcast_snooping'))
    return {
        'name': device['ifname'],
        'index': device['ifindex'],
        'kind': kind,
        'up': 'UP' in device['flags'],
        'mtu': device['mtu'],
        'master_index': indexes.get(device.get('master')),
        'peer_index': indexes.get(device.get('link')),
        'silent': sysctls.is_silent(device['ifname']),
        'is_plain_bridge': kind == 'bridge' and not any(settings),
    }


def exists(name: str) -> bool:
    """Answer without starting the privsep daemon."""
    try:
        socket.if_nametoindex(name)
    except OSError:
        return False
    return True
