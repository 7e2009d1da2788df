# SPDX-License-Identifier: Apache-2.0
"""A packet, as far as a firewall's rules look at it."""

from __future__ import annotations

import enum
import ipaddress
from typing import NamedTuple

from os_vif_internalport import names
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from os_vif_internalport.contract import verdict


class Field(enum.IntEnum):
    """The position of each number in a ``Packet``."""

    SOURCE = 0
    DESTINATION = 1
    PROTOCOL = 2
    SOURCE_PORT = 3
    DESTINATION_PORT = 4
    ICMP = 5
    SOURCE_MAC = 6
    STATE = 7


class State(enum.IntEnum):
    """What connection tracking makes of a packet."""

    NEW = 0
    INVALID = 1
    UNTRACKED = 2
    ESTABLISHED = 3
    RELATED = 4


class Packet(NamedTuple):
    source: int
    destination: int
    protocol: int = protocols.TCP
    source_port: int = query.SOURCE_PORT
    destination_port: int = 0
    #: The type times 256, plus the code.
    icmp: int = 0
    source_mac: int = 0
    state: int = State.NEW


class Route(NamedTuple):
    """The bridge that a packet crosses, and its devices in that bridge."""

    bridge: str
    device_in: str
    #: None until the bridge has chosen it, so in PREROUTING.
    device_out: str | None


def route(port: names.Port, direction: query.Direction) -> Route:
    if direction is query.Direction.INGRESS:
        return Route(port.bridge, port.qvb, port.tap)
    return Route(port.bridge, port.tap, port.qvb)


def address_text(number: int, version: int) -> str:
    kind = ipaddress.IPv4Address if version == 4 else ipaddress.IPv6Address
    return str(kind(number))


def network(span: tuple[int, int], version: int) -> verdict.Network:
    first, last = span
    bits = 32 if version == 4 else 128
    kind = ipaddress.IPv4Network if version == 4 else ipaddress.IPv6Network
    return kind((first, bits - (last - first).bit_length()), strict=False)
