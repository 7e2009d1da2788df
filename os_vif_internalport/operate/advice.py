# SPDX-License-Identifier: Apache-2.0
"""What each part is worth on this host, and what stands in its way.

A packet costs the rules that it meets, and a fixed amount for all else. The
constants are fitted to the lab: see the manual's page on a full host.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import math
import statistics

from os_vif_internalport.contract import verdict
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import suitability

# All but the rules, for one bridge and its guest, counted in rules.
_REST_OVER_VETH = 82
_REST_OVER_INTERNAL_PORT = 80
# Those of a port with one address, where there are none to count.
_USUAL_OWN_RULES = 3.5
# The packet rate with an internal port on any host, over that of a stock host
# with two ports: see the manual's figures for the BPF firewall.
_BPF_OVER_EMPTY_STOCK = 1.69


@dataclasses.dataclass(frozen=True)
class Advice:
    """Rules are those that the average port's packet meets on its bridge."""

    rules_now: float
    rules_with_stock: float
    rules_with_index: float
    #: The share of the ports that have an internal port, and that could.
    internal_now: float = 0
    internal_at_most: float = 1
    is_bpf: bool = False

    @property
    def gain_so_far(self) -> float:
        return _cost(self.rules_with_stock, 0) / self._cost_now

    @property
    def gain_with_firewall(self) -> float:
        return self._cost_now / self._cost_with_firewall(self.internal_now)

    @property
    def gain_with_link(self) -> float:
        return self._cost_now / self._cost_as_it_is(self.internal_at_most)

    @property
    def gain_with_both(self) -> float:
        return self._cost_now / self._cost_with_firewall(self.internal_at_most)

    @property
    def gain_with_bpf(self) -> float:
        return self._cost_now / _cost_under_bpf(self.internal_now)

    @property
    def gain_with_bpf_and_link(self) -> float:
        return self._cost_now / _cost_under_bpf(self.internal_at_most)

    @property
    def _cost_now(self) -> float:
        return self._cost_as_it_is(self.internal_now)

    def _cost_as_it_is(self, internal: float) -> float:
        if self.is_bpf:
            return _cost_under_bpf(internal)
        return _cost(self.rules_now, internal)

    def _cost_with_firewall(self, internal: float) -> float:
        """That is the index, unless the host has gone past it."""
        if self.is_bpf:
            return _cost_under_bpf(internal)
        return _cost(self.rules_with_index, internal)


class Adviser:
    def __init__(
        self, found: status.Status, host_reason: suitability.Reason | None
    ) -> None:
        self._found = found
        self._host_reason = host_reason
        self._is_indexed = found.firewall.layout is verdict.Layout.INDEXED
        self._efforts = {
            port.now.port.port_id: effort
            for port in found.ports
            if (effort := found.firewall.effort(port.now.port.in_firewall))
        }

    def advice(self) -> Advice | None:
        """A host without a filtered port gives nothing to go by."""
        kinds = [port.now.kind for port in self._found.ports]
        if kinds and self._found.firewall.layout is verdict.Layout.BPF:
            found = _under_bpf(len(kinds))
        elif self._efforts:
            found = of([*self._efforts.values()], len(kinds), self._is_indexed)
        else:
            return None
        return dataclasses.replace(
            found,
            internal_now=kinds.count(identity.Kind.INTERNAL) / len(kinds),
            internal_at_most=1 - len(self.refusals()) / len(kinds),
        )

    def refusals(self) -> Mapping[str, str]:
        """Return why each port that would keep its veth would."""
        return {
            port.now.port.port_id: reason
            for port in self._found.ports
            if port.now.kind is not identity.Kind.INTERNAL
            and (reason := self._refusal(port))
        }

    def misses(self) -> Iterator[str]:
        """Say which addresses miss the index's shortcut, and why."""
        holders = collections.Counter(
            network
            for effort in self._efforts.values()
            for network in effort.has_shortcut
        )
        for port_id, effort in self._efforts.items():
            for network, has_shortcut in effort.has_shortcut.items():
                if has_shortcut or not self._is_indexed:
                    continue
                alike = sum(
                    each.version == network.version
                    for each in effort.has_shortcut
                )
                if network.num_addresses > 1:
                    why = 'it is an address pair with a prefix'
                elif holders[network] > verdict.MAX_SHARING:
                    why = f'{holders[network]} ports share it'
                elif alike > verdict.MAX_SHORTCUTS:
                    why = f'the port has {alike} addresses of that version'
                else:
                    why = "the host's addresses lie too far apart"
                yield f'{port_id}: {network}, as {why}'

    def _refusal(self, port: status.Port) -> str | None:
        if reason := suitability.of_port(port.now) or self._host_reason:
            return reason.text
        if port.problems:
            return str(port.problems[0])
        return 'it is unbound' if port.now.vlan is None else None


def of(
    efforts: Sequence[verdict.Effort], port_count: int, is_indexed: bool
) -> Advice:
    """Take the rules of the driver that runs, and estimate the other's."""
    now = statistics.fmean(each.rules for each in efforts)
    own = statistics.fmean(each.own_rules for each in efforts)
    if is_indexed:
        return Advice(now, own + _flat(port_count), now)
    return Advice(now, now, own + _indexed(port_count))


def _under_bpf(port_count: int) -> Advice:
    stock, index = _flat(port_count), _indexed(port_count)
    own = _USUAL_OWN_RULES
    return Advice(0, own + stock, own + index, is_bpf=True)


def _cost_under_bpf(internal: float) -> float:
    empty_stock = _cost(_USUAL_OWN_RULES + _flat(2), 0)
    for_veths = _cost(0, internal) - _cost(0, 1)
    return empty_stock / _BPF_OVER_EMPTY_STOCK + for_veths


def _cost(rules: float, internal: float) -> float:
    spared = internal * (_REST_OVER_VETH - _REST_OVER_INTERNAL_PORT)
    return rules + _REST_OVER_VETH - spared


def _flat(port_count: int) -> float:
    """Three rules a port in raw, and half of two each in two more chains."""
    return 18 + 5 * port_count


def _indexed(port_count: int) -> float:
    return 14 + 10 * math.log(port_count, 8)
