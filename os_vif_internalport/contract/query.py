# SPDX-License-Identifier: Apache-2.0
"""A question about one packet, and its answer."""

from __future__ import annotations

import dataclasses
import enum
import ipaddress
from typing import Union

Address = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]

#: The first that a client picks.
SOURCE_PORT = 49152


class Direction(enum.Enum):
    """As Neutron has it: ingress is to the guest."""

    INGRESS = 'ingress'
    EGRESS = 'egress'


class Fate(enum.Enum):
    PASSED = 'passed'
    DROPPED = 'dropped'
    UNKNOWN = 'unknown'


@dataclasses.dataclass(frozen=True)
class Question:
    """A packet, in an operator's terms."""

    direction: Direction
    protocol: int
    #: The other party's address.
    remote: Address
    destination_port: int = 0
    source_port: int = SOURCE_PORT
    icmp_type: int | None = None
    icmp_code: int = 0
    #: By default, the guest uses an address and a MAC of its own.
    guest: Address | None = None
    guest_mac: int | None = None
    is_established: bool = False


@dataclasses.dataclass(frozen=True)
class Explanation:
    fate: Fate
    packet: str
    #: What happens to it, a sentence for each step.
    path: tuple[str, ...]
    #: The rule that decides, as the firewall's own program lists it.
    decided_by: str
