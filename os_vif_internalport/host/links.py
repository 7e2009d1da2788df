# SPDX-License-Identifier: Apache-2.0
"""The host's network devices, as the kernel reports them."""

from collections.abc import Iterable
import dataclasses
import socket

from os_vif_internalport.host import privileged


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


def exists(name: str) -> bool:
    """Answer without starting the privsep daemon."""
    try:
        socket.if_nametoindex(name)
    except OSError:
        return False
    return True
