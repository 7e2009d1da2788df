# SPDX-License-Identifier: Apache-2.0
"""The limits of a port, and what the agent says of one that is not well.

It says so in the name of the port's tc filters, where ``tc filter show`` and
nova-compute can read it. The maps take a capability that Nova's helper lacks.
A trunk's subport has no filters, so of that it says so in the guard's table.
"""

from __future__ import annotations

from collections.abc import Iterable
import enum
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.contract import verdict

MAX_RULES = 10_000
MAX_GROUPS = layout.MAX_POLICIES - 1
MAX_MEMBERS = 250_000
MAX_SOURCES = 10_000

_NAME = 'internalport'


class Notice(enum.Enum):
    # With each of these, the port is closed.
    TOO_MANY_RULES = f'it has over {MAX_RULES} rules'
    TOO_MANY_GROUPS = f'it has over {MAX_GROUPS} security groups'
    TOO_MANY_MEMBERS = (
        f'the remote groups of its rules have over {MAX_MEMBERS} members'
    )
    TOO_MANY_LOOKUPS = (
        f'one packet could take over {layout.MAX_LOOKUPS} lookups, as so many '
        'remote groups share a port number'
    )
    TOO_MANY_SOURCES = f'it may send from over {MAX_SOURCES} addresses'
    BAD_SOURCE = "one of its addresses cannot be read: see the agent's log"
    NOT_STORED = "the kernel did not store its rules: see the agent's log"
    NO_RULES = "Neutron's agent has given it no rules"

    REFUSED_RULES = (
        "some of its rules cannot be read, and allow nothing: see the agent's "
        'log'
    )
    STALE = verdict.STALE_BECAUSE
    TABLE_FULL = (
        'new connections were refused within the last minute. It has reached '
        'bpf_connections_per_port, or the host its own limit'
    )
    TCX = 'a tcx program runs before ours'


class Refusal(Exception):
    def __init__(self, notice: Notice) -> None:
        super().__init__(notice.value)
        self.notice = notice


class Remark(NamedTuple):
    """One word on a trunk's parent or subport, of up to 15 characters."""

    short_id: str
    word: str


def vlan_word(vlan: int | None) -> str:
    """The program gives this port the frames of that VLAN. A parent's is 0."""
    return f'vlan{vlan}'


def word(notice: Notice) -> str:
    return notice.name.lower()[:15]


def filter_name(notices: Iterable[Notice] = ()) -> str:
    return ':'.join([_NAME, *sorted(each.name.lower() for each in notices)])


def in_filter_name(name: str) -> frozenset[Notice] | None:
    """Return None for another program's filter."""
    owner, *words = name.split(':')
    found = frozenset(each for each in Notice if each.name.lower() in words)
    return found if owner == _NAME else None
