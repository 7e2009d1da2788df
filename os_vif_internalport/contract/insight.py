# SPDX-License-Identifier: Apache-2.0
"""What an operator can see of a firewall: its rules, connections and drops."""

from __future__ import annotations

import abc
from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses
from typing import NamedTuple

from os_vif_internalport.contract import query
from os_vif_internalport.contract import verdict

#: The first and the last. For ICMP, each is 256 times the type, plus the code.
PortRange = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Rule:
    """It allows the packets that fit all of its fields. None fits any."""

    direction: query.Direction
    version: int
    protocol: int | None = None
    ports: PortRange | None = None
    source_ports: PortRange | None = None
    remote: verdict.Network | None = None
    #: A security group's, or an address group's.
    remote_group_id: str | None = None
    local: verdict.Network | None = None
    #: None for a rule that Neutron gives the port itself, or if unknown.
    group_id: str | None = None
    #: How many it has let in, if that is known.
    connections: int | None = None


class Connection(NamedTuple):
    """They come by the million, so its fields are plain values.

    The source is the party that opened it. None is what is not known, or what
    its protocol does not have.
    """

    port: str
    direction: str
    protocol: str
    source: str
    source_port: int | None
    destination: str
    destination_port: int | None
    state: str
    age_s: int | None
    expires_in_s: int
    security_group: str | None
    #: Whether it has just been skipping Open vSwitch.
    bypass: bool = False


@dataclasses.dataclass(frozen=True)
class Selection:
    """The connections that fit all of its fields. None fits any."""

    #: Of either party.
    address: query.Address | None = None
    protocol: int | None = None
    destination_port: int | None = None


class Drop(NamedTuple):
    """None is what the frame does not show."""

    port: str
    direction: str
    cause: str
    protocol: str | None = None
    source: str | None = None
    source_port: int | None = None
    destination: str | None = None
    destination_port: int | None = None
    source_mac: str | None = None


class Missed(NamedTuple):
    """Drops that came too quickly to be shown."""

    port: str
    missed: int


class Insight(abc.ABC):
    """A port is named as ``port_ids`` names it. Each method changes no rule.

    They raise exception.HostError for what cannot be done.
    """

    #: What this firewall cannot tell of each, in a sentence.
    rules_lack = connections_lack = drops_lack = ''

    @abc.abstractmethod
    def port_ids(self) -> list[str]:
        """Return the ports that it holds. Some ids may be short ones."""

    @abc.abstractmethod
    def rules(self, port: str) -> list[Rule]: ...

    def rules_aside(self, port: str) -> str | None:
        """What its rules do not show. It goes on from "Port ID"."""
        return None

    @abc.abstractmethod
    def connections(
        self, ports: Sequence[str], selection: Selection
    ) -> Iterator[Connection]: ...

    @abc.abstractmethod
    def end_connections(
        self, ports: Sequence[str], selection: Selection
    ) -> Iterator[Connection]:
        """Yield each, as it was, once it has been ended."""

    @abc.abstractmethod
    def drops(self, port: str) -> dict[str, int]:
        """Return how many frames it has dropped, by cause."""

    @abc.abstractmethod
    def follow_drops(self, ports: Sequence[str]) -> Iterator[Drop | Missed]:
        """Yield them as they happen, without end."""
