# SPDX-License-Identifier: Apache-2.0
"""What a firewall says of a port, and of itself."""

from __future__ import annotations

from collections.abc import Mapping
import dataclasses
import enum
import ipaddress
from typing import NamedTuple
from typing import Union

Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]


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


STALE_BECAUSE = (
    'it has the rules that the last agent gave it. This one has left it '
    'out, as with a "migrating_to" in its binding, so no change of its '
    'groups reaches it. Any update of the port ends that'
)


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


# Tenants choose addresses. Past these limits, a shortcut would be no quicker.
#: For one port, in one IP version.
MAX_SHORTCUTS = 4
#: Ports that have one address.
MAX_SHARING = 8


@dataclasses.dataclass(frozen=True)
class Effort:
    """The rules that a packet of an open connection meets on one bridge."""

    rules: float
    #: Those of them that are the port's own.
    own_rules: float
    #: For each of the port's addresses.
    has_shortcut: Mapping[Network, bool]


class Review(NamedTuple):
    is_ok: bool
    #: What was found, and how to mend it if need be.
    detail: str


class Release(NamedTuple):
    """What became of a port, when its firewall was to be taken off."""

    short_id: str
    kept_because: str | None
    #: How many the next firewall was given.
    connections: int = 0
