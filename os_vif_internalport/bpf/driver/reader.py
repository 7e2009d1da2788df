# SPDX-License-Identifier: Apache-2.0
"""Reads Neutron's ports and rules as its iptables driver does."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import socket
from typing import Any
from typing import NamedTuple

import netaddr
from neutron_lib import constants
from oslo_log import log as logging

from os_vif_internalport import names
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import notices
from os_vif_internalport.bpf.policy import rules
from os_vif_internalport.contract import trunks as trunks_

LOG = logging.getLogger(__name__)

Fields = Mapping[str, Any]
Notice = notices.Notice

_DIRECTIONS = {
    'egress': layout.Direction.FROM_GUEST,
    'ingress': layout.Direction.TO_GUEST,
}
_VERSIONS = {'IPv4': 4, 'IPv6': 6}
_ICMP = {4: socket.IPPROTO_ICMP, 6: socket.IPPROTO_ICMPV6}
_WITH_PORTS = {
    constants.IP_PROTOCOL_MAP[name]
    for name in ('tcp', 'udp', 'udplite', 'sctp', 'dccp')
}
# To iptables, and for IPv4 alone.
_ANY_ICMP_TYPE = 255


class _Group(NamedTuple):
    read: rules.Group
    size: int = 0
    refused: int = 0
    is_stateful: bool = True


class Reader:
    """It keeps the groups and the ports, as the driver sends only changes."""

    def __init__(self) -> None:
        self._groups: dict[str, _Group] = {}
        self._ports: dict[str, Fields] = {}

    def ports(
        self,
        ports: Mapping[str, Fields | None],
        groups: Mapping[str, list[Fields] | None],
    ) -> dict[str, rules.Filter | None]:
        """Return, by short id, the ports that these changes touch."""
        for name, given in groups.items():
            self._groups.pop(name, None)
            if given is not None:
                self._groups[name] = _group(name, f'the group {name}', given)
        # Removals first, in case that a new port's id begins alike.
        found: dict[str, rules.Filter | None] = {}
        for port_id, fields in ports.items():
            if fields is None:
                self._ports.pop(port_id, None)
                found[names.short_id(port_id)] = None
            else:
                self._ports[port_id] = fields
        for port_id, fields in self._ports.items():
            named = fields.get('security_groups', ())
            if port_id in ports or not groups.keys().isdisjoint(named):
                its = [self._groups.get(name) for name in named]
                found[names.short_id(port_id)] = _port(port_id, fields, its)
        return found


def trunks(given: Fields) -> trunks_.Trunks:
    return {
        parent_id: [trunks_.Subport(*each) for each in subports]
        for parent_id, subports in given.items()
    }


def remote(given: Sequence[str]) -> rules.Remote:
    return rules.Remote(given[0], _VERSIONS.get(given[1], 0))


def member_change(given: Fields) -> rules.MemberChange:
    named = remote(given['remote'])
    return rules.MemberChange(
        named,
        [*_members(named, given.get('added', ()))],
        [*_members(named, given.get('removed', ()))],
        is_whole='removed' not in given,
        is_too_large=given.get('is_too_large', False),
    )


def _members(
    named: rules.Remote, addresses: Iterable[str]
) -> Iterator[rules.Network]:
    for address in addresses:
        try:
            yield rules.network(address)
        except ValueError as error:
            LOG.error('A member of %s is left out: %s', named.group_id, error)


def _group(group_id: str, owner: str, given: list[Fields]) -> _Group:
    found, refused = set(), 0
    for each in given if len(given) <= notices.MAX_RULES else ():
        try:
            found.add(_rule(each))
        except (KeyError, TypeError, ValueError) as error:
            LOG.error(
                'A rule of %s allows nothing: %r in %s', owner, error, each
            )
            refused += 1
    is_stateful = not given or given[0].get('stateful', True)
    read = rules.Group(group_id, frozenset(found))
    return _Group(read, len(given), refused, is_stateful)


def _port(
    port_id: str, given: Fields, groups: Sequence[_Group | None]
) -> rules.Filter:
    if not given.get('port_security_enabled', True):
        return rules.Filter(layout.Mode.OPEN, port_id=port_id)
    name = f'the port {port_id}'
    try:
        sources = frozenset(_sources(given))
    except (KeyError, TypeError, ValueError, netaddr.AddrFormatError) as error:
        LOG.error('An address of %s cannot be read: %r', name, error)
        return rules.closed(port_id, Notice.BAD_SOURCE)
    own = _group('', name, given.get('security_group_rules', []))
    its = [*filter(None, groups), own]
    for count, limit, notice in (
        (len(groups), notices.MAX_GROUPS, Notice.TOO_MANY_GROUPS),
        (sum(g.size for g in its), notices.MAX_RULES, Notice.TOO_MANY_RULES),
        (len(sources), notices.MAX_SOURCES, Notice.TOO_MANY_SOURCES),
    ):
        if count > limit:
            return rules.closed(port_id, notice)
    owner = given.get('device_owner', '')
    is_stateful = (
        not (groups and groups[0])
        or its[0].is_stateful
        or owner.startswith(tuple(constants.DEVICE_OWNER_PREFIXES))
    )
    return rules.Filter(
        layout.Mode.STATEFUL if is_stateful else layout.Mode.STATELESS,
        tuple(each.read for each in its),
        sources,
        sum(each.refused for each in its),
        port_id,
        logged_groups=frozenset(given.get('logged_groups', ())),
    )


def _sources(given: Fields) -> Iterator[rules.Source]:
    pairs = [
        (pair['mac_address'], pair['ip_address'])
        for pair in given.get('allowed_address_pairs', ())
    ]
    pairs += ((given['mac_address'], each) for each in given['fixed_ips'])
    for text, address in pairs:
        mac, network = netaddr.EUI(text), rules.network(address)
        yield rules.Source(mac.packed, network)
        if network.version == 6:
            link_local = rules.network(str(mac.ipv6_link_local()))
            yield rules.Source(mac.packed, link_local)
    if not given['fixed_ips']:
        mac = netaddr.EUI(given['mac_address'])
        for anywhere in ('0.0.0.0/0', '::/0'):
            yield rules.Source(mac.packed, rules.network(anywhere))


def _rule(given: Fields) -> rules.Rule:
    direction, version = (
        _DIRECTIONS[given['direction']],
        _VERSIONS[given['ethertype']],
    )
    protocol = _protocol(given.get('protocol'), version)
    ports = source_ports = rules.ALL_PORTS
    if protocol == _ICMP[version]:
        # Neutron's own rule for router advertisements has it as a source.
        has_type = given.get('port_range_min') is not None
        ports = _icmp(given, '' if has_type else 'source_', version)
    elif protocol in _WITH_PORTS:
        ports, source_ports = _ports(given, ''), _ports(given, 'source_')
    elif (
        protocol in _ICMP.values() and given.get('port_range_min') is not None
    ):
        raise ValueError("a type of the other IP version's ICMP")

    ends = [_prefix(given, end, version) for end in ('source', 'dest')]
    remote, local = (
        ends if direction is layout.Direction.TO_GUEST else ends[::-1]
    )
    named = given.get('remote_group_id') or given.get(
        'remote_address_group_id'
    )
    return rules.Rule(
        direction,
        version,
        protocol,
        ports,
        source_ports,
        named or remote,
        local,
    )


def _protocol(given: str | int | None, version: int) -> int | None:
    if given in (None, '', 'any'):
        return None
    if given == 'icmp':
        return _ICMP[version]
    number = int(constants.IP_PROTOCOL_MAP.get(str(given), str(given)))
    if not 0 <= number <= 255:
        raise ValueError(f'the protocol {number}')
    # To iptables, 0 is any protocol, by whichever name.
    return number or None


def _ports(given: Fields, end: str) -> tuple[int, int]:
    first = given.get(f'{end}port_range_min')
    if first is None:
        return rules.ALL_PORTS
    first, last = int(first), int(given[f'{end}port_range_max'])
    if not 0 <= first <= last <= 0xFFFF:
        raise ValueError(f'the ports {first} to {last}')
    return first, last


def _icmp(given: Fields, end: str, version: int) -> tuple[int, int]:
    kind, code = (given.get(f'{end}port_range_{x}') for x in ('min', 'max'))
    if kind is None or (version == 4 and int(kind) == _ANY_ICMP_TYPE):
        return rules.ALL_PORTS
    first, last = (0, 255) if code is None else (int(code), int(code))
    if not (0 <= int(kind) <= 255 and 0 <= first <= 255):
        raise ValueError(f'the ICMP type {kind} and code {code}')
    return int(kind) << 8 | first, int(kind) << 8 | last


def _prefix(given: Fields, end: str, version: int) -> rules.Network | None:
    text = given.get(f'{end}_ip_prefix')
    if not text:
        return None
    network = rules.network(text)
    if not network.length:
        return None
    if network.version != version:
        raise ValueError(f'{text} is not of IPv{version}')
    return network
