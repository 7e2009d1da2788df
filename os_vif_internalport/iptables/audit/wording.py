# SPDX-License-Identifier: Apache-2.0
"""Packets, rules and leaks, in an operator's words."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import ipaddress
import itertools
import re

from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from os_vif_internalport.iptables.audit import decision
from os_vif_internalport.iptables.audit import duties
from os_vif_internalport.iptables.audit import packet as packet_
from os_vif_internalport.iptables.audit import ranges
from os_vif_internalport.iptables.audit import rules
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.iptables.audit import tables
from os_vif_internalport.iptables.audit import trace

Field = packet_.Field

#: An address of no one's, for examples.
ELSEWHERE = {
    4: int(ipaddress.ip_address('203.0.113.9')),
    6: int(ipaddress.ip_address('2001:db8:ffff::9')),
}
TOWARDS = {
    query.Direction.INGRESS: 'to the guest',
    query.Direction.EGRESS: 'from the guest',
}
# Neutron names a group's ipset after the start of its id.
_GROUP = re.compile(r'NIPv[46](.+)')
_MAX_SPANS = 4


def example(box: decision.Box, version: int) -> packet_.Packet:
    """Pick as ordinary a packet as the box has."""
    usual = packet_.Packet(
        ELSEWHERE[version],
        ELSEWHERE[version] + 1,
        destination_port=23,
        source_mac=protocols.mac_number('02:00:00:00:00:09'),
    )
    return packet_.Packet(
        *(
            number if ranges.holds(values, number) else values[0][0]
            for number, values in zip(usual, box)
        )
    )


def packet(sent: packet_.Packet, version: int) -> str:
    source, destination = (
        packet_.address_text(each, version) for each in sent[:2]
    )
    name = protocols.protocol_name(sent.protocol)
    if sent.protocol in protocols.WITH_PORTS:
        source += f' port {sent.source_port}'
        destination += f' port {sent.destination_port}'
    elif sent.protocol == protocols.ICMP[version]:
        name += f' type {sent.icmp >> 8}'
    return f'{name} from {source} to {destination}'


def command(family: snapshot.Family, hop: trace.Hop, table: str = '') -> str:
    """Return the line by which ``iptables -S`` shows a rule or a policy."""
    chain, rule = hop
    program = family.program
    if table not in ('', 'filter'):
        program += f' -t {table}'
    if rule is None:
        return f'{program} -P {chain.name} {chain.policy}'
    return f'{program} -A {chain.name} {rule.text}'


def allowance(rule: rules.Rule, version: int) -> str:
    """Say which packets a rule matches: "tcp to port 22 from 192.0.2.0/24"."""
    if duties.is_for_known_connections(rule):
        return 'packets of a known connection'
    words = [] if rule.values(Field.PROTOCOL) else ['anything']
    order = sorted(rule.tests, key=lambda t: t.field is not Field.PROTOCOL)
    words += [_test(test, version) for test in order]
    words += map(group_test, rule.set_tests)
    return ' '.join(words)


def group_test(test: rules.SetTest) -> str:
    preposition = 'from' if test.field is Field.SOURCE else 'to'
    article = 'no' if test.is_negated else 'a'
    return f'{preposition} {article} member of {group(test)}'


def group(test: rules.SetTest) -> str:
    found = group_id(test)
    return f'remote group {found}...' if found else f'ipset {test.ipset}'


def group_id(test: rules.SetTest) -> str | None:
    """Return as much of it as the ipset's name has."""
    found = _GROUP.fullmatch(test.ipset)
    return found[1] if found else None


def leak(
    family: snapshot.Family,
    own: tables.Chain | None,
    direction: query.Direction,
    duty: duties.Duty,
    sent: packet_.Packet,
    path: trace.Trace,
) -> str:
    what = (
        f'a packet {TOWARDS[direction]} {duty.breach.value} '
        f'({packet(sent, family.version)})'
    )
    if path.fate is not query.Fate.PASSED:
        return f'{what} may pass: {not_understood(family, path.hops[-1])}'
    causes = [*_causes(family, own, path.hops)]
    return f'{what} passes: {", and ".join(causes)}'


def not_understood(
    family: snapshot.Family, hop: trace.Hop, table: str = ''
) -> str:
    part = 'the target'
    if hop.rule and hop.rule.unknown:
        part = f'"{hop.rule.unknown}"'
    elif hop.rule and family.ipsets.tests(hop.rule) is None:
        part = 'the ipset (is the program "ipset" installed?)'
    return f'cannot follow {part} in "{command(family, hop, table)}"'


def bypass(families: Sequence[snapshot.Family]) -> str:
    settings = ' and '.join(f'{each.sysctl}=1' for each in families)
    is_loaded = families[0].sees_bridges is not None
    return (
        'bridged traffic bypasses security groups. '
        f'{"Set" if is_loaded else "Load br_netfilter, and set"} the sysctl '
        f'{settings}'
    )


def no_zone(family: snapshot.Family, direction: query.Direction) -> str:
    return (
        f'"{family.program} -t raw" gives packets {TOWARDS[direction]} no '
        f'conntrack zone in {family.prefix}-PREROUTING, so a connection of '
        "another tenant's with the same addresses lets them pass"
    )


def too_intricate(family: snapshot.Family) -> str:
    return f'FORWARD in {family.program} has too many cases to follow'


def _causes(
    family: snapshot.Family,
    own: tables.Chain | None,
    hops: Sequence[trace.Hop],
) -> Iterator[str]:
    program, last = family.program, hops[-1]
    if own and any(hop.chain is own for hop in hops):
        yield _cause_within(family, own, hops)
        return
    neutrons = [hop.chain for hop in hops if family.is_neutrons(hop.chain)]
    if family.prefix is None:
        yield f"{program} has no chain of Neutron's"
    elif own is None:
        yield f'Neutron has written no rules for the port in {program}'
    elif last.rule is None or neutrons:
        dispatch = [
            chain.name
            for chain in neutrons
            if chain.name.endswith(('-FORWARD', duties.DISPATCH))
        ]
        origin = dispatch[-1] if dispatch else 'FORWARD'
        yield f'nothing in the chain {origin} leads to {own.name}'
    yield f'"{command(family, last)}" accepts it'


def _cause_within(
    family: snapshot.Family,
    own: tables.Chain,
    hops: Sequence[trace.Hop],
) -> str:
    for hop in itertools.dropwhile(lambda hop: hop.chain is not own, hops):
        if hop.rule is None:
            return (
                f'the chain {hop.chain.name} in {family.program} has lost '
                'the rule that drops it'
            )
        is_exit = hop.rule.target in ('ACCEPT', 'RETURN')
        if is_exit and not hop.rule.values(Field.SOURCE_MAC):
            return f'"{command(family, hop)}" lets it through'
    return f'"{command(family, hops[-1])}" accepts it'


def _test(test: rules.Test, version: int) -> str:
    field, values = test
    if is_negated := ranges.is_negation(values):
        values = ranges.opposite(values)
    listed = ', '.join(
        _span(field, first, last, version)
        for first, last in values[:_MAX_SPANS]
    )
    listed += ', ...' if values[_MAX_SPANS:] else ''
    lead = {
        Field.SOURCE: 'from ',
        Field.DESTINATION: 'to ',
        Field.SOURCE_PORT: 'from port ',
        Field.DESTINATION_PORT: 'to port ',
        Field.ICMP: 'of type ',
        Field.SOURCE_MAC: 'from MAC ',
        Field.STATE: 'in state ',
    }.get(field, '')
    return f'{"not " if is_negated else ""}{lead}{listed}'


def _span(field: Field, first: int, last: int, version: int) -> str:
    if field in (Field.SOURCE, Field.DESTINATION):
        address = packet_.address_text(first, version)
        length = (32 if version == 4 else 128) - (last - first).bit_length()
        return address if first == last else f'{address}/{length}'
    if field is Field.PROTOCOL:
        return protocols.protocol_name(first) if first == last else 'anything'
    if field is Field.ICMP:
        code = f' code {first & 255}' if first == last else ''
        return f'{first >> 8}{code}'
    if field is Field.SOURCE_MAC:
        return protocols.mac_text(first)
    if field is Field.STATE:
        states = [each for each in packet_.State if first <= each <= last]
        return ', '.join(each.name.lower() for each in states)
    return str(first) if first == last else f'{first} to {last}'
