# SPDX-License-Identifier: Apache-2.0
"""The questions that every kind of firewall answers, and its answers."""

from __future__ import annotations

from collections.abc import Mapping
import dataclasses
import enum
import ipaddress
from typing import NamedTuple
from typing import Protocol
from typing import Union

from os_vif_internalport.audit import packet
from os_vif_internalport.audit import trace

Address = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]
Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]

# Tenants choose addresses. Past these limits, a shortcut would be no quicker.
#: For one port, in one IP version.
MAX_SHORTCUTS = 4
#: Ports that have one address.
MAX_SHARING = 8


class Direction(enum.Enum):
    """As Neutron has it: ingress is to the guest."""

    INGRESS = 'ingress'
    EGRESS = 'egress'


class Port(NamedTuple):
    """A hybrid port's Linux bridge, and the two devices in it."""

    bridge: str
    tap: str
    qvb: str

    @classmethod
    def of_stem(cls, stem: str) -> Port:
        return cls(f'qbr{stem}', f'tap{stem}', f'qvb{stem}')

    def route(self, direction: Direction) -> packet.Route:
        if direction is Direction.INGRESS:
            return packet.Route(self.bridge, self.qvb, self.tap)
        return packet.Route(self.bridge, self.tap, self.qvb)


class Filtering(enum.Enum):
    #: Nothing passes that Neutron means to drop.
    FILTERED = 'filtered'
    OPEN = 'open'
    UNKNOWN = 'unknown'


class Harm(enum.Enum):
    """How a filtered port fails to get what Neutron means it to."""

    CLOSED = 'closed'
    REFUSED = 'refused'
    STALE = 'stale'
    TABLE_FULL = 'table-full'


class Lapse(enum.Enum):
    """Why a firewall that is in force no longer follows Neutron."""

    NO_HEARTBEAT = 'no-heartbeat'
    SUPERSEDED = 'superseded'


@dataclasses.dataclass(frozen=True)
class Verdict:
    filtering: Filtering
    #: Unless it is filtered: what gets through and where, or what is unknown.
    reason: str = ''
    #: Neutron has taken the port up. One that is filtered without that is
    #: held by a guard, and passes nothing.
    has_rules: bool = False
    #: Each with its cause.
    harms: tuple[tuple[Harm, str], ...] = ()
    #: What mends it, where having the agent write its rules anew would not.
    advice: str = ''

    @property
    def is_filtered(self) -> bool:
        return self.filtering is Filtering.FILTERED

    @property
    def is_sound(self) -> bool:
        """Whether its own rules filter it."""
        return self.is_filtered and self.has_rules


class Layout(enum.Enum):
    """How Neutron's rules are arranged."""

    INDEXED = 'indexed'
    #: Our driver runs, but has loaded a table as Neutron wrote it.
    FLAT = 'flat'
    STOCK = 'stock'
    #: They are in the maps of our BPF program.
    BPF = 'bpf'
    #: The firewall can be read, but holds nothing of Neutron's.
    MISSING = 'missing'
    UNKNOWN = 'unknown'


@dataclasses.dataclass(frozen=True)
class Question:
    """A packet, in an operator's terms."""

    direction: Direction
    protocol: int
    #: The other party's address.
    remote: Address
    destination_port: int = 0
    source_port: int = packet.Packet._field_defaults['source_port']
    icmp_type: int | None = None
    icmp_code: int = 0
    #: By default, the guest uses an address and a MAC of its own.
    guest: Address | None = None
    guest_mac: int | None = None
    is_established: bool = False


@dataclasses.dataclass(frozen=True)
class Explanation:
    fate: trace.Fate
    packet: str
    #: What happens to it, a sentence for each step.
    path: tuple[str, ...]
    #: The rule that decides, as the firewall's own program lists it.
    decided_by: str


@dataclasses.dataclass(frozen=True)
class Effort:
    """The rules that a packet of an open connection meets on one bridge."""

    rules: float
    #: Those of them that are the port's own.
    own_rules: float
    #: For each of the port's addresses.
    has_shortcut: Mapping[Network, bool]


class Firewall(Protocol):
    """The host's firewall at one moment."""

    @property
    def layout(self) -> Layout: ...

    @property
    def blind_because(self) -> str | None:
        """Why it cannot be read, if it cannot."""

    @property
    def flat_because(self) -> str | None: ...

    @property
    def bypassed_because(self) -> str | None:
        """Why no guest's packet meets it, and how to mend that, if so."""

    @property
    def lapse(self) -> tuple[Lapse, str] | None:
        """With what it means, and how to mend it."""

    def judge(self, port: Port) -> Verdict: ...

    def explain(self, port: Port, question: Question) -> Explanation: ...

    def effort(self, port: Port) -> Effort | None:
        """None for a port whose addresses the firewall does not show."""


@dataclasses.dataclass(frozen=True)
class Blind:
    """A firewall that cannot be read."""

    blind_because: str
    layout = Layout.UNKNOWN
    flat_because = None
    bypassed_because = None
    lapse = None

    def judge(self, port: Port) -> Verdict:
        return Verdict(Filtering.UNKNOWN, self.blind_because)

    def explain(self, port: Port, question: Question) -> Explanation:
        return Explanation(trace.Fate.UNKNOWN, '', (self.blind_because,), '')

    def effort(self, port: Port) -> None:
        return None
