# SPDX-License-Identifier: Apache-2.0
"""A port's rules as the kernel stores them, read one by one.

The program goes by the lookups that were compiled from them. This shares
nothing with those, so it can say why a packet fares as it does, and show where
the two disagree.
"""

from __future__ import annotations

import enum
import functools
import ipaddress
from typing import NamedTuple

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf.policy import rules as rules_
from os_vif_internalport.bpf.policy import tries
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from os_vif_internalport.contract import verdict

DIRECTIONS = (query.Direction.EGRESS, query.Direction.INGRESS)

_DHCP_PORTS = {67, 68, 546, 547}


class Packet(NamedTuple):
    direction: query.Direction
    protocol: int
    remote: query.Address
    guest: query.Address
    source_port: int
    #: For ICMP, 256 times the type, plus the code.
    destination_port: int
    #: The guest's.
    mac: bytes

    @property
    def is_special(self) -> bool:
        """Whether the rules that every port has may decide it."""
        if self.protocol == protocols.UDP:
            return {self.source_port, self.destination_port} <= _DHCP_PORTS
        return self.protocol == protocols.ICMP[6]


class Miss(enum.Enum):
    """A field of a rule that a packet does not fit."""

    PROTOCOL = enum.auto()
    PORT = enum.auto()
    SOURCE_PORT = enum.auto()
    GUEST = enum.auto()
    REMOTE = enum.auto()


class Source(NamedTuple):
    mac: bytes
    network: verdict.Network


class Library:
    """Reads each policy once, however many ports have it."""

    def __init__(self, maps: maps_.Maps) -> None:
        self.maps = maps
        self.policy = functools.cache(self._policy)
        self.is_member = functools.cache(self._is_member)

    def rules(self, port: layout.Port) -> dict[int, insight.Rule]:
        """Return them by their ids."""
        found = {}
        for policy in tries.policies_in(self.maps, port.policies):
            found.update(self.policy(policy))
        return found

    def _policy(self, policy: int) -> dict[int, insight.Rule]:
        return {s.id: _rule(s) for s in tries.rules_of(self.maps, policy)}

    def _is_member(self, group_id: str, address: query.Address) -> bool:
        owner = tries.remote_id(rules_.Remote(group_id, address.version))
        key = tries.member_key(owner, rules_.network(str(address)))
        return self.maps.by_name[tries.ADDRESSES].get(key) is not None

    def a_member(self, group_id: str, version: int) -> query.Address | None:
        owner = tries.remote_id(rules_.Remote(group_id, version))
        found = self._one_of_each.get(owner)
        return found and _network(found).network_address

    @functools.cached_property
    def _one_of_each(self) -> dict[int, rules_.Network]:
        return dict(tries.addresses(self.maps))


class Reading:
    def __init__(self, library: Library, slot: int) -> None:
        self.library, self.slot = library, slot
        self.port = library.maps.port(slot)
        self.rules = list(library.rules(self.port).values())
        self.sources = [
            Source(mac, _network(network))
            for mac, network in tries.sources_of(library.maps, self.port)
        ]

    def own(self, version: int) -> tuple[bytes, query.Address]:
        """Return a MAC and an address that the guest may send from."""
        its = [
            source
            for source in self.sources
            # No frame comes from a multicast MAC, though a pair may have one.
            if source.network.version == version and not source.mac[0] & 1
        ]
        if not its:
            size = 4 if version == 4 else 16
            return b'\2' + bytes(5), ipaddress.ip_address(bytes(size))
        mac, network = max(
            its,
            key=lambda s: (not s.network.is_link_local, s.network.prefixlen),
        )
        return mac, network.network_address

    def may_send(self, packet: Packet) -> bool:
        version = packet.guest.version
        its = [s for s in self.sources if s.network.version == version]
        return not its or any(
            packet.mac == mac and packet.guest in network
            for mac, network in its
        )

    def misses(self, packet: Packet) -> list[tuple[insight.Rule, set[Miss]]]:
        """Return each rule of its direction and version, and what misses."""
        kind = (packet.direction, packet.remote.version)
        return [
            (rule, self._misses(rule, packet))
            for rule in self.rules
            if (rule.direction, rule.version) == kind
        ]

    def allowing(self, packet: Packet) -> list[insight.Rule]:
        return [
            rule
            for rule in self.rules
            # This only spares most rules the whole reading.
            if _holds(rule.ports, packet.destination_port)
            and rule.direction is packet.direction
            and rule.version == packet.remote.version
            and not self._misses(rule, packet)
        ]

    def _misses(self, rule: insight.Rule, packet: Packet) -> set[Miss]:
        if rule.protocol not in (None, packet.protocol):
            return {Miss.PROTOCOL}
        if group := rule.remote_group_id:
            is_party = self.library.is_member(group, packet.remote)
        else:
            is_party = not rule.remote or packet.remote in rule.remote
        fits = {
            Miss.PORT: _holds(rule.ports, packet.destination_port),
            Miss.SOURCE_PORT: _holds(rule.source_ports, packet.source_port),
            Miss.GUEST: not rule.local or packet.guest in rule.local,
            Miss.REMOTE: is_party,
        }
        return {miss for miss, does in fits.items() if not does}


def _holds(ports: insight.PortRange | None, port: int) -> bool:
    return ports is None or ports[0] <= port <= ports[1]


def _network(given: rules_.Network) -> verdict.Network:
    address = given.address[: 4 if given.version == 4 else 16]
    return ipaddress.ip_network((address, given.length))


def _rule(stored: tries.Stored) -> insight.Rule:
    rule, remote = stored.rule, stored.rule.remote
    return insight.Rule(
        DIRECTIONS[rule.direction],
        rule.version,
        rule.protocol,
        ports=None if rule.ports == rules_.ALL_PORTS else rule.ports,
        source_ports=(
            None
            if rule.source_ports == rules_.ALL_PORTS
            else rule.source_ports
        ),
        remote=_network(remote)
        if isinstance(remote, rules_.Network)
        else None,
        remote_group_id=remote if isinstance(remote, str) else None,
        local=_network(rule.local) if rule.local else None,
        group_id=stored.group_id or None,
    )
