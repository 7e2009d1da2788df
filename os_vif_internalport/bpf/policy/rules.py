# SPDX-License-Identifier: Apache-2.0
"""What a port may pass."""

from __future__ import annotations

from collections.abc import Sequence
import dataclasses
import functools
from typing import NamedTuple

import netaddr

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import notices

ALL_PORTS = (0, 0xFFFF)


class Network(NamedTuple):
    version: int
    #: Padded to 16 bytes.
    address: bytes
    length: int


def network(text: str) -> Network:
    """Read it as Neutron does: it may have host bits, or a netmask."""
    try:
        parsed = netaddr.IPNetwork(text)
    except netaddr.AddrFormatError as error:
        raise ValueError(str(error)) from None
    address = parsed.first.to_bytes(4 if parsed.version == 4 else 16, 'big')
    return Network(parsed.version, address.ljust(16, b'\0'), parsed.prefixlen)


class Rule(NamedTuple):
    """It allows the packets that fit all of its fields. None fits any."""

    direction: layout.Direction
    version: int
    protocol: int | None = None
    #: For ICMP, 256 times the type, plus the code.
    ports: tuple[int, int] = ALL_PORTS
    source_ports: tuple[int, int] = ALL_PORTS
    #: The other party: a network, or the id of a group.
    remote: Network | str | None = None
    local: Network | None = None


class Remote(NamedTuple):
    """The members of a security group or an address group, in one version."""

    group_id: str
    version: int


class MemberChange(NamedTuple):
    remote: Remote
    added: Sequence[Network] = ()
    removed: Sequence[Network] = ()
    #: ``added`` takes the place of all earlier members.
    is_whole: bool = True
    #: There are more than any port may name, so none is given.
    is_too_large: bool = False


@dataclasses.dataclass(frozen=True)
class Group:
    #: Empty for the rules that Neutron gives a port itself.
    id: str
    rules: frozenset[Rule]

    @functools.cached_property
    def remotes(self) -> frozenset[Remote]:
        return frozenset(
            Remote(rule.remote, rule.version)
            for rule in self.rules
            if isinstance(rule.remote, str)
        )


class Source(NamedTuple):
    mac: bytes
    network: Network


@dataclasses.dataclass(frozen=True)
class Filter:
    mode: layout.Mode
    groups: tuple[Group, ...] = ()
    #: An IP version of which there is none here is not checked.
    sources: frozenset[Source] = frozenset()
    #: How many more rules it has, which could not be expressed.
    refused_rules: int = 0
    port_id: str = ''
    closed_because: notices.Notice | None = None
    #: What these groups let in is recorded, for whoever follows that.
    logged_groups: frozenset[str] = frozenset()

    @functools.cached_property
    def remotes(self) -> frozenset[Remote]:
        return frozenset().union(*(each.remotes for each in self.groups))


def closed(port_id: str, because: notices.Notice) -> Filter:
    return Filter(layout.Mode.CLOSED, port_id=port_id, closed_because=because)
