# SPDX-License-Identifier: Apache-2.0
"""Tells what iptables does to one packet of one port, and why."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence

from os_vif_internalport import names
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from os_vif_internalport.iptables.audit import duties
from os_vif_internalport.iptables.audit import packet
from os_vif_internalport.iptables.audit import ranges
from os_vif_internalport.iptables.audit import rules
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.iptables.audit import tables
from os_vif_internalport.iptables.audit import trace
from os_vif_internalport.iptables.audit import wording

Field = packet.Field

# Where a bridged packet meets iptables, in order.
_HOOKS = (
    ('raw', 'PREROUTING'),
    ('mangle', 'PREROUTING'),
    ('nat', 'PREROUTING'),
    ('mangle', 'FORWARD'),
    ('filter', 'FORWARD'),
    ('security', 'FORWARD'),
    ('mangle', 'POSTROUTING'),
    ('nat', 'POSTROUTING'),
)
#: The ICMP types that can start a connection. Others are invalid alone.
_QUERIES = {4: (8, 13, 15, 17), 6: (128, 139)}
#: Linux tracks neither neighbour discovery nor multicast listeners.
_UNTRACKED_ICMPV6 = (130, 131, 132, 133, 134, 135, 136, 143)
_LINK_LOCAL = rules.network('fe80::/10')
_MAX_LISTED = 20


def explain(
    family: snapshot.Family, port: names.Port, question: query.Question
) -> query.Explanation:
    route = packet.route(port, question.direction)
    chains = family.chains(port)
    sent = _packet(family, route, chains, question)
    what = wording.packet(sent, family.version)
    if not family.sees_bridges:
        return query.Explanation(
            query.Fate.PASSED,
            what,
            (wording.bypass([family]),),
            f'{family.sysctl} is not 1',
        )
    teller = _Teller(family, chains, question.direction, sent)
    fate = query.Fate.PASSED
    for table, chain in _HOOKS:
        # Only the packet that starts a connection is translated.
        if table == 'nat' and sent.state != packet.State.NEW:
            continue
        path = family.follow(table, chain, route, sent)
        fate = path.fate
        if table == 'filter' or fate is not query.Fate.PASSED:
            teller.tell(table, path)
        if fate is not query.Fate.PASSED:
            break
    return query.Explanation(fate, what, (*teller.path,), teller.decided_by)


def _packet(
    family: snapshot.Family,
    route: packet.Route,
    chains: duties.Chains,
    question: query.Question,
) -> packet.Packet:
    address, mac = _guests_own(chains, question)
    ends = [address, int(question.remote)]
    if question.direction is query.Direction.INGRESS:
        ends.reverse()
        mac = 0
    icmp_type = question.icmp_type
    if icmp_type is None:
        icmp_type = protocols.ECHO_REQUEST[family.version]
    sent = packet.Packet(
        source=ends[0],
        destination=ends[1],
        protocol=question.protocol,
        source_port=question.source_port,
        destination_port=question.destination_port,
        icmp=icmp_type << 8 | question.icmp_code,
        source_mac=mac,
    )
    is_icmp = question.protocol == protocols.ICMP[family.version]
    is_discovery = family.version == 6 and icmp_type in _UNTRACKED_ICMPV6
    if not family.tracking(route, sent).is_tracked or (
        is_icmp and is_discovery
    ):
        return sent._replace(state=packet.State.UNTRACKED)
    if question.is_established:
        return sent._replace(state=packet.State.ESTABLISHED)
    if is_icmp and icmp_type not in _QUERIES[family.version]:
        return sent._replace(state=packet.State.INVALID)
    return sent


def _guests_own(
    chains: duties.Chains, question: query.Question
) -> tuple[int, int]:
    """Return the address and the MAC that the guest uses."""
    address = None if question.guest is None else int(question.guest)

    def fitness(pair: rules.Rule) -> tuple[bool, bool]:
        sources = pair.values(Field.SOURCE) or ranges.EVERYTHING
        return (
            address is None or ranges.holds(sources, address),
            not ranges.common(sources, _LINK_LOCAL),
        )

    # Neutron lists a port's fixed addresses after its allowed pairs.
    pair = max(reversed(chains.pairs), key=fitness, default=rules.Rule(''))
    source, mac = (
        (pair.values(field) or ranges.of(0))[0][0]
        for field in (Field.SOURCE, Field.SOURCE_MAC)
    )
    return (
        source if address is None else address,
        mac if question.guest_mac is None else question.guest_mac,
    )


class _Teller:
    """Leaves out the chains that only lead from one rule to the next."""

    def __init__(
        self,
        family: snapshot.Family,
        chains: duties.Chains,
        direction: query.Direction,
        sent: packet.Packet,
    ) -> None:
        self._family = family
        self._sources = chains.sources
        self._own = chains.own(direction)
        self._direction = direction
        self._sent = sent
        self.path: list[str] = []
        self.decided_by = ''

    def tell(self, table: str, path: trace.Trace) -> None:
        *earlier, last = path.hops
        deciding = last
        for hop in earlier:
            self.path += self._on_the_way(hop)
            is_permit = hop.rule and hop.rule.target == 'RETURN'
            if hop.chain is self._own and is_permit:
                deciding = hop
        if path.fate is query.Fate.UNKNOWN:
            self.path.append(wording.not_understood(self._family, last, table))
        elif path.fate is query.Fate.DROPPED:
            self.path += self._dropped(table, path.hops)
        elif deciding is last:
            self.path.append(self._accepted(last))
        if path.fate is not query.Fate.PASSED:
            deciding = last
        self.decided_by = wording.command(self._family, deciding, table)

    def _on_the_way(self, hop: trace.Hop) -> Iterator[str]:
        chain, rule = hop
        if rule is None:
            if chain in (self._own, self._sources):
                yield f'it runs off the end of {chain.name}, which is damaged'
        elif self._own and rule.target == self._own.name:
            yield f"it meets the port's {self._direction.value} rules"
        elif rule.target == 'RETURN' and chain is self._sources:
            yield "its source address and MAC are the port's own"
        elif rule.target == 'RETURN' and chain is self._own:
            yield f'a rule allows {self._allowance(rule)}'

    def _accepted(self, hop: trace.Hop) -> str:
        if hop.rule is None:
            return 'no rule decides, so the policy of FORWARD accepts it'
        if self._own is None and self._family.is_neutrons(hop.chain):
            return 'the port is trusted, or its port security is off'
        return f'a rule in {hop.chain.name} accepts it, past security groups'

    def _dropped(self, table: str, hops: Sequence[trace.Hop]) -> Iterator[str]:
        chain, rule = hops[-1]
        if chain is self._sources:
            yield (
                "its source address and MAC are neither the port's own nor "
                'an allowed pair'
            )
        elif self._own and chain.name.endswith(duties.FALLBACK):
            yield from self._unallowed(self._own)
        elif rule and chain is self._own:
            yield f'Neutron drops {self._allowance(rule)}'
        elif rule is None:
            yield f'no rule decides, so the policy of {chain.name} drops it'
        elif self._own is None and table == 'filter':
            yield 'Neutron has written no rules for the port, so it is closed'
        else:
            yield f'a rule in {chain.name} of the table {table} drops it'

    def _unallowed(self, own: tables.Chain) -> Iterator[str]:
        groups = self._family.duties.of_groups(own)
        yield 'no rule of its security groups allows it'
        for rule in groups[:_MAX_LISTED]:
            yield f'one allows {self._allowance(rule)}{self._near_miss(rule)}'
        if more := len(groups[_MAX_LISTED:]):
            yield f'{more} more allow other packets'

    def _near_miss(self, rule: rules.Rule) -> str:
        sent = self._sent
        if rule.set_tests and all(
            ranges.holds(values, sent[field]) for field, values in rule.tests
        ):
            number = sent[rule.set_tests[0].field]
            address = packet.address_text(number, self._family.version)
            return f', and {address} is not a member'
        return ''

    def _allowance(self, rule: rules.Rule) -> str:
        return wording.allowance(rule, self._family.version)
