# SPDX-License-Identifier: Apache-2.0
"""What a port must drop, read from the chains that Neutron gave it.

The host has no other record of a security group. So a rule that stands where
Neutron puts a group's rules, and looks like one, is taken for one.
"""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import enum
import functools
from typing import NamedTuple

from os_vif_internalport import names
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from os_vif_internalport.iptables.audit import decision
from os_vif_internalport.iptables.audit import packet
from os_vif_internalport.iptables.audit import ranges
from os_vif_internalport.iptables.audit import rules
from os_vif_internalport.iptables.audit import tables

Field = packet.Field

FALLBACK = '-sg-fallback'
DISPATCH = '-sg-chain'

_LETTERS = {query.Direction.INGRESS: 'i', query.Direction.EGRESS: 'o'}
# A chain's name has room for this much of a port's id.
_ID_LENGTH = 10
#: The ports of a DHCP client and of its server.
_DHCP = {4: (68, 67), 6: (546, 547)}
_ROUTER_ADVERTISEMENT = 134
_KNOWN_CONNECTION = ranges.of(packet.State.ESTABLISHED, packet.State.RELATED)
_UNSPECIFIED = ranges.of(0)


class Breach(enum.Enum):
    """What a packet is, if a duty fails to stop it."""

    UNALLOWED = 'that no rule of its security groups allows'
    FORGED = 'with a forged source'
    DHCP_SERVER = 'that poses as a DHCP server'
    ROUTER = 'that poses as a router'


class Duty(NamedTuple):
    """Drop the packets of this scope that match none of the permits."""

    breach: Breach
    scope: decision.Scope
    permits: Sequence[rules.Rule] = ()


class Chains:
    """Neutron's chains for one port, in one IP version's filter table."""

    def __init__(
        self, table: tables.Table, prefix: str | None, port: names.Port
    ) -> None:
        self._table = table
        self._prefix = prefix
        self._id = port.tap.removeprefix('tap')[:_ID_LENGTH]
        self.sources = self._named('s')

    def own(self, direction: query.Direction) -> tables.Chain | None:
        return self._named(_LETTERS[direction])

    @property
    def exist(self) -> bool:
        return any(map(self.own, query.Direction))

    @property
    def pairs(self) -> list[rules.Rule]:
        """A rule for each MAC and network that the guest may send from."""
        return [
            rule
            for rule in (self.sources.rules if self.sources else ())
            if rule.target == 'RETURN' and rule.values(Field.SOURCE_MAC)
        ]

    def _named(self, letter: str) -> tables.Chain | None:
        return self._table.chains.get(f'{self._prefix}-{letter}{self._id}')


def prefix(table: tables.Table) -> str | None:
    """Return what the chains of Neutron's firewall start with, if any do."""
    found = {
        name.removesuffix(end): None
        for name in table.chains
        for end in (FALLBACK, DISPATCH)
        if name.endswith(end)
    }
    # An agent that ran under another name leaves its chains, behind the new.
    forward = table.chains.get('FORWARD')
    for rule in forward.rules if forward else ():
        if (name := rule.target.removesuffix('-FORWARD')) in found:
            return name
    return next(iter(found), None)


class Duties:
    """Of all ports, in one IP version."""

    def __init__(self, version: int) -> None:
        self._version = version
        self._scope = functools.cache(self._new_scope)
        self._is_fixed = functools.cache(self._is_neutrons_own)

    def of(
        self, chains: Chains, direction: query.Direction, is_tracked: bool
    ) -> Iterator[Duty]:
        permits = self.permits(chains.own(direction))
        everything = self._scope(Breach.UNALLOWED, is_tracked)
        yield Duty(Breach.UNALLOWED, everything, permits)
        if direction is query.Direction.INGRESS:
            return
        # A guest has no address yet while it asks for one.
        unaddressed = [
            rule
            for rule in permits
            if self._is_fixed(rule)
            and rule.values(Field.SOURCE) == _UNSPECIFIED
        ]
        yield Duty(Breach.FORGED, everything, unaddressed + chains.pairs)
        poses = [Breach.DHCP_SERVER] + [Breach.ROUTER] * (self._version == 6)
        for breach in poses:
            yield Duty(breach, self._scope(breach, is_tracked))

    def permits(self, own: tables.Chain | None) -> list[rules.Rule]:
        """Return the rules by which Neutron lets packets pass.

        A group's rules come after the one for known connections. Before
        that, Neutron allows only DHCP and ICMPv6.
        """
        found: list[rules.Rule] = []
        has_begun = False
        for rule in own.rules if own else ():
            if rule.target != 'RETURN':
                continue
            if not has_begun and is_for_known_connections(rule):
                has_begun = True
                found = [*filter(self._is_fixed, found)]
            found.append(rule)
        return found

    def of_groups(self, own: tables.Chain) -> list[rules.Rule]:
        """Return the permits that come from its security groups."""
        permits = self.permits(own)
        known = [*map(is_for_known_connections, permits)]
        return permits[known.index(True) + 1 :] if any(known) else permits

    def is_for_servers(self, rule: rules.Rule) -> bool:
        """Whether it names a DHCP server's packets, or a router's."""
        client, server = _DHCP[self._version]
        advertisement = _ROUTER_ADVERTISEMENT << 8
        return rule.values(Field.ICMP) == (
            (advertisement, advertisement + 255),
        ) or (
            rule.values(Field.SOURCE_PORT) == ranges.of(server)
            and rule.values(Field.DESTINATION_PORT) == ranges.of(client)
        )

    def _is_neutrons_own(self, rule: rules.Rule) -> bool:
        client, server = _DHCP[self._version]
        protocol = rule.values(Field.PROTOCOL)
        if protocol == ranges.of(protocols.ICMP[6]):
            return True
        return (
            protocol == ranges.of(protocols.UDP)
            and rule.values(Field.SOURCE_PORT) == ranges.of(client)
            and rule.values(Field.DESTINATION_PORT) == ranges.of(server)
        )

    def _new_scope(self, breach: Breach, is_tracked: bool) -> decision.Scope:
        """Only packets that start something, as the rest follow from them."""
        address_bits = 32 if self._version == 4 else 128
        bits = (address_bits, address_bits, 8, 16, 16, 16, 48)
        box: list[ranges.Ranges] = [((0, 2**each - 1),) for each in bits]
        # Linux tracks no neighbour discovery.
        if is_tracked and breach is not Breach.ROUTER:
            box.append(ranges.of(packet.State.NEW, packet.State.INVALID))
        else:
            box.append(ranges.of(packet.State.UNTRACKED))
        if breach is Breach.DHCP_SERVER:
            client, server = _DHCP[self._version]
            box[Field.PROTOCOL] = ranges.of(protocols.UDP)
            box[Field.SOURCE_PORT] = ranges.of(server)
            box[Field.DESTINATION_PORT] = ranges.of(client)
        elif breach is Breach.ROUTER:
            box[Field.PROTOCOL] = ranges.of(protocols.ICMP[6])
            box[Field.ICMP] = ranges.of(_ROUTER_ADVERTISEMENT << 8)
        return decision.Scope(tuple(box))


def is_for_known_connections(rule: rules.Rule) -> bool:
    return rule.tests == ((Field.STATE, _KNOWN_CONNECTION),)
