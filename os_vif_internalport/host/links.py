# SPDX-License-Identifier: Apache-2.0
"""The host's network devices, as the kernel reports them."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterable
import dataclasses
import errno
import json
import re
import socket
import subprocess
from typing import Any

from pyroute2.netlink import rtnl

from os_vif_internalport.host import privileged
from os_vif_internalport.host import sysctls

_PORT_DEVICE = re.compile(rb'(qbr|qv[bo]|tap)[0-9a-f]{8}-')
_WATCH_TIMEOUT_S = 10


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


@privileged.context.entrypoint
def reconnect(bridges: dict[str, str]) -> None:
    """Silence, enslave and raise many devices, up to the first failure."""
    commands = ''
    for name, bridge in bridges.items():
        sysctls.silence(name)
        commands += f'link set {name} master {bridge}\nlink set {name} up\n'
    done = subprocess.run(
        ['ip', '-batch', '-'], input=commands, capture_output=True, text=True
    )
    if done.returncode:
        raise OSError(errno.EIO, done.stderr.strip())


def watch(on_change: Callable[[], None], is_over: Callable[[], bool]) -> None:
    """Call back whenever the kernel may have changed a port's device."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as news:
        news.bind((0, rtnl.RTMGRP_LINK))
        news.settimeout(_WATCH_TIMEOUT_S)
        # For all that changed before we were listening.
        on_change()
        while not is_over():
            try:
                # Decoding each message would cost more than it could spare.
                if _PORT_DEVICE.search(news.recv(65536)):
                    on_change()
            except TimeoutError:
                continue
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                on_change()


def exists(name: str) -> bool:
    """Answer without starting the privsep daemon."""
    try:
        socket.if_nametoindex(name)
    except OSError:
        return False
    return True
