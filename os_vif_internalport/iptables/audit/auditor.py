# SPDX-License-Identifier: Apache-2.0
"""Judges each port by a snapshot of iptables.

A port is open if a packet exists that one of its duties forbids, and that
gets through FORWARD. The verdict names such a packet, and what lets it pass.
"""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import functools

from os_vif_internalport import names
from os_vif_internalport.contract import query
from os_vif_internalport.contract import trunks
from os_vif_internalport.contract import verdict
from os_vif_internalport.contract import view
from os_vif_internalport.iptables.audit import decision
from os_vif_internalport.iptables.audit import duties
from os_vif_internalport.iptables.audit import effort
from os_vif_internalport.iptables.audit import explanation
from os_vif_internalport.iptables.audit import packet
from os_vif_internalport.iptables.audit import rules
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.iptables.audit import wording
from os_vif_internalport.kernel import sysctls

Direction = query.Direction
Filtering = verdict.Filtering

DRIVER = 'iptables_hybrid_indexed'

# Our firewall driver's word on each table is the comment of this chain's rule.
_MARKER = '-x-state'
# And this one names the ports that keep an earlier agent's rules.
_STALE = '-stale'
_FLAT = 'internalport: flat: '

_Flaw = tuple[Filtering, str]


class Iptables:
    blind_because = None
    stays_because = None
    lapse = None

    def __init__(self, families: Sequence[snapshot.Family]) -> None:
        self._families = families
        self._verdicts: dict[names.Port, verdict.Verdict] = {}

    @property
    def layout(self) -> verdict.Layout:
        if not any(family.prefix for family in self._families):
            return verdict.Layout.MISSING
        if self.flat_because:
            return verdict.Layout.FLAT
        return verdict.Layout.INDEXED if self._marks else verdict.Layout.STOCK

    @property
    def flat_because(self) -> str | None:
        flat = (mark for mark in self._marks if mark.startswith(_FLAT))
        return next((mark.removeprefix(_FLAT) for mark in flat), None)

    @property
    def bypassed_because(self) -> str | None:
        bypassed = [each for each in self._families if not each.sees_bridges]
        return wording.bypass(bypassed) if bypassed else None

    def review_driver(self, configured: str | None) -> verdict.Review:
        if configured and configured != DRIVER:
            return verdict.Review(
                False, f"{configured} is not loaded. Restart Neutron's agent"
            )
        if self.flat_because:
            return verdict.Review(
                False,
                f'the rules are flat, because {self.flat_because}. Upgrade '
                'this package, or go back to firewall_driver = '
                'iptables_hybrid',
            )
        if self.layout is verdict.Layout.INDEXED:
            return verdict.Review(True, 'the live chains are indexed')
        if self.layout is verdict.Layout.MISSING:
            return verdict.Review(True, 'there are no rules to index')
        if configured:
            return verdict.Review(
                False, "the rules are still stock's. Restart Neutron's agent"
            )
        return verdict.Review(
            True,
            "the rules are stock's, so each port slows every other. "
            f'firewall_driver = {DRIVER} ends that',
        )

    def review_bridges(self) -> verdict.Review:
        if reason := self.bypassed_because:
            return verdict.Review(False, reason)
        if sysctls.read('ipv6/conf/default/disable_ipv6') == '1':
            return verdict.Review(
                False,
                "Neutron's agent writes no IPv6 rules while the sysctl "
                'net.ipv6.conf.default.disable_ipv6 is 1. Set it to 0, and '
                'restart the agent',
            )
        return verdict.Review(True, 'bridged traffic meets the firewall')

    def judge(self, port: names.Port) -> verdict.Verdict:
        if port not in self._verdicts:
            self._verdicts[port] = self._judge(port)
        return self._verdicts[port]

    def judge_subport(
        self, parent: names.Port, subport: trunks.Subport
    ) -> verdict.Verdict:
        # Neutron writes its rules, for devices that do not exist.
        port = names.Port.of_short_id(names.short_id(subport.port_id))
        paths = [_Path(f, port, d) for f in self._families for d in Direction]
        if all(path.is_exempt for path in paths):
            return verdict.Verdict(Filtering.FILTERED, has_rules=True)
        return verdict.Verdict(
            Filtering.OPEN,
            "iptables does not filter a trunk's subports",
            advice='firewall_driver = bpf_hybrid does',
        )

    def explain(
        self, port: names.Port, question: query.Question
    ) -> query.Explanation:
        for family in self._families:
            if family.version == question.remote.version:
                return explanation.explain(family, port, question)
        return view.Blind('this kernel has no IPv6').explain(port, question)

    def effort(self, port: names.Port) -> verdict.Effort | None:
        return effort.of(self._families, port)

    def _judge(self, port: names.Port) -> verdict.Verdict:
        paths = [
            _Path(family, port, direction)
            for family in self._families
            for direction in Direction
        ]
        filtering, reason = self._worst(paths)
        has_rules = all(path.is_taken_up for path in paths)
        harms = [(verdict.Harm.STALE, verdict.STALE_BECAUSE)]
        if f'left out: {port.short_id}' not in self._stale:
            harms.clear()
        return verdict.Verdict(filtering, reason, has_rules, tuple(harms))

    def _worst(self, paths: Sequence[_Path]) -> _Flaw:
        if reason := self.bypassed_because:
            return Filtering.OPEN, reason
        doubts = []
        # Neutron checks sources only in the IP versions that a port has an
        # address of, but in one at least.
        has_sources = any(path.has_sources for path in paths)
        for path in paths:
            for flaw in path.flaws(path.has_sources or not has_sources):
                if flaw[0] is Filtering.OPEN:
                    return flaw
                doubts.append(flaw)
        return doubts[0] if doubts else (Filtering.FILTERED, '')

    @functools.cached_property
    def _marks(self) -> list[str]:
        return self._comments(_MARKER)

    @functools.cached_property
    def _stale(self) -> set[str]:
        return set(self._comments(_STALE))

    def _comments(self, suffix: str) -> list[str]:
        return [
            rule.comment
            for family in self._families
            for table in family.tables.values()
            if (chain := table.chains.get(f'{family.prefix}{suffix}'))
            for rule in chain.rules
        ]


class _Path:
    """One port's packets in one direction and IP version."""

    def __init__(
        self, family: snapshot.Family, port: names.Port, direction: Direction
    ) -> None:
        self._family = family
        self._direction = direction
        self._route = packet.route(port, direction)
        self._tap = port.tap
        self._chains = family.chains(port)
        self._own = self._chains.own(direction)
        self.has_sources = self._chains.sources is not None

    @functools.cached_property
    def is_taken_up(self) -> bool:
        return self._is_taken_up('FORWARD')

    @property
    def is_exempt(self) -> bool:
        return not self._own and self.is_taken_up

    def flaws(self, checks_sources: bool) -> Iterator[_Flaw]:
        family, own = self._family, self._own
        if self.is_exempt:
            return
        trackings = {
            family.tracking(self._route, each) for each in self._usual()
        }
        is_tracked = any(each.is_tracked for each in trackings)
        all_meet_own = own and self._stops_all('FORWARD', {own.name})
        for duty in family.duties.of(
            self._chains, self._direction, is_tracked
        ):
            if duty.breach is duties.Breach.FORGED and not checks_sources:
                continue
            permits = {*duty.permits}
            if not (
                own
                and all_meet_own
                and self._stops_all(own.name, permits, duty.scope)
            ):
                yield from self._search(duty, permits)
        if own and snapshot.Tracking() in trackings:
            yield Filtering.OPEN, wording.no_zone(family, self._direction)

    def _stops_all(
        self,
        chain: str,
        stops: set[rules.Rule] | set[str],
        scope: decision.Scope | None = None,
    ) -> bool:
        table = self._family.filter
        graph = decision.of_chain(table, chain, self._route, stops, scope)
        return graph is decision.End.STOPPED

    def _search(
        self, duty: duties.Duty, permits: set[rules.Rule]
    ) -> Iterator[_Flaw]:
        family = self._family
        graphs = (
            decision.of_chain(
                family.filter, 'FORWARD', self._route, permits, duty.scope
            ),
            decision.none_of(duty.permits),
        )
        try:
            found = decision.search(graphs, duty.scope.box, family.ipsets)
        except decision.TooIntricate:
            yield Filtering.UNKNOWN, wording.too_intricate(family)
            return
        if found:
            example = wording.example(found.box, family.version)
            path = family.follow('filter', 'FORWARD', self._route, example)
            yield (
                Filtering.OPEN if found.is_certain else Filtering.UNKNOWN,
                wording.leak(
                    family, self._own, self._direction, duty, example, path
                ),
            )

    def _usual(self) -> list[packet.Packet]:
        """Return a packet from or to each of the guest's addresses."""
        addresses = [
            sources[0][0]
            for pair in self._chains.pairs[-verdict.MAX_SHORTCUTS :]
            if (sources := pair.values(packet.Field.SOURCE))
        ]
        remote = wording.ELSEWHERE[self._family.version]
        if self._direction is Direction.EGRESS:
            return [packet.Packet(each, remote) for each in addresses or [0]]
        return [packet.Packet(remote, each) for each in addresses or [0]]

    def _is_taken_up(self, name: str) -> bool:
        """Whether a chain leads to the port's own, or to its exemption.

        Neutron exempts a port that is trusted, or has no port security.
        """
        table = self._family.filter
        chain = table.chains[name]
        if chain is self._own:
            return True
        can_exempt = not self._own and self._family.is_neutrons(chain)
        for rule in chain.rules_for(self._route):
            if rule.looks_inside:
                continue
            if rule.target in table.chains:
                if self._is_taken_up(rule.target):
                    return True
            elif (
                can_exempt
                and rule.target == 'ACCEPT'
                and any(each.name == self._tap for each in rule.devices)
            ):
                return True
        return False
