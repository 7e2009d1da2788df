# SPDX-License-Identifier: Apache-2.0
"""The rules that an earlier agent left, for ports that this one has not met.

A restarted agent leaves some ports out of its first batch: one that is
migrating away, or one that the server failed to describe. Neutron would remove
their rules, and the guard would then cut their guests off. So each port's live
rules are read at the start, and loaded beside Neutron's until it is known.

Ports go by their short ids: the part of the id that a device's name holds.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
import re

from oslo_log import log as logging

from os_vif_internalport.iptables.driver import rules
from os_vif_internalport.iptables.driver import table as table_

LOG = logging.getLogger(__name__)

_ZONE = re.compile(r'-j CT --zone (\d+)')
# A port's zone is set by its tap, and by its qvb in two ways.
_RAW_RULE_COUNT = 3
_STALE = 'stale'


@dataclasses.dataclass
class _Share:
    """What one table holds of one port."""

    #: Its rules in each of the chains that all ports share.
    entries: dict[str, list[rules.Rule]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(list)
    )
    #: The lines that declare and fill each of its own chains.
    chains: dict[str, list[str]] = dataclasses.field(default_factory=dict)


class Inheritance:
    def __init__(
        self, live: Mapping[table_.Table, Sequence[str]], wrap_name: str
    ) -> None:
        self._prefix = f'{wrap_name}-'
        self._ports: dict[str, dict[table_.Table, _Share]] = {}
        for table, lines in live.items():
            for short_id, share in self._shares(table.name, lines).items():
                self._ports.setdefault(short_id, {})[table] = share
        for short_id, shares in [*self._ports.items()]:
            if not all(self._is_whole(shares, version) for version in (4, 6)):
                self._give_up(short_id, 'some of them are missing')

    def short_ids(self) -> list[str]:
        return [*self._ports]

    def zone(self, short_id: str) -> int | None:
        raw = self._ports.get(short_id, {}).get(
            table_.Table(4, 'raw'), _Share()
        )
        for entries in raw.entries.values():
            if found := _ZONE.fullmatch(entries[0].action):
                return int(found[1])
        return None

    def release(self, short_id: str) -> None:
        self._ports.pop(short_id, None)

    def added(
        self, table: table_.Table, wanted: list[str], live: Sequence[str]
    ) -> list[str]:
        """Return Neutron's lines for a table, with those of our ports."""
        if not self._ports:
            return wanted
        declared, loaded = {*wanted}, {*live}
        chains: dict[str, list[str]] = {}
        entries: list[tuple[str, rules.Rule]] = []
        for short_id, shares in [*self._ports.items()]:
            share = shares.get(table, _Share())
            own = share.chains.values()
            if any(lines[0] in declared for lines in own):
                self._give_up(
                    short_id, "another port's chains have their names"
                )
            elif not all(loaded.issuperset(lines[1:]) for lines in own):
                # Their ipsets may be gone too, and then no load would work.
                self._give_up(short_id, 'another program has removed some')
            else:
                chains.update(share.chains)
                entries += [
                    (chain, rule)
                    for chain, found in share.entries.items()
                    for rule in found
                ]
        if table == table_.Table(4, 'filter') and self._ports:
            chains[_STALE] = self._listed()
        # Each stretch of rules that do the same costs a packet one more tree.
        entries.sort(key=lambda entry: entry[1].action == rules.ACCEPT)
        return [
            *(line for lines in chains.values() for line in lines),
            *(f'-A {chain} {rule.text}' for chain, rule in entries),
            *wanted,
        ]

    def _listed(self) -> list[str]:
        """Return a chain that no packet meets, where "status" finds them."""
        chain = self._prefix + _STALE
        return [
            f':{chain}',
            *(
                f'-A {chain} -m comment --comment "left out: {short_id}"'
                for short_id in sorted(self._ports)
            ),
        ]

    def _give_up(self, short_id: str, cause: str) -> None:
        LOG.warning('tap%s cannot keep its earlier rules: %s', short_id, cause)
        self.release(short_id)

    def _shares(self, name: str, lines: Sequence[str]) -> dict[str, _Share]:
        chains = collections.defaultdict(list)
        for line in lines:
            if line.startswith(f'-A {self._prefix}'):
                chain, _, text = line[3:].partition(' ')
                chains[chain].append(text)
        growing = [self._prefix + each for each in table_.GROWING[name]]
        shared = {*growing, f'{self._prefix}sg-fallback'}

        def add_chain(share: _Share, chain: str) -> None:
            if chain.startswith(self._prefix) and not (
                chain in shared or chain in share.chains
            ):
                share.chains[chain] = [f':{chain}']
                for text in chains[chain]:
                    share.chains[chain].append(f'-A {chain} {text}')
                    add_chain(share, _target(text))

        found: dict[str, _Share] = collections.defaultdict(_Share)
        for chain in growing:
            for rule in self._leaves(chains, chain, set()):
                if rule.device:
                    share = found[rule.device[1][len('tap') :]]
                    share.entries[chain].append(rule)
                    add_chain(share, rule.target)
        return found

    def _leaves(
        self, chains: rules.Chains, chain: str, seen: set[str]
    ) -> Iterator[rules.Rule]:
        """Yield Neutron's rules of a chain, whether it is flat or indexed."""
        seen.add(chain)
        for text in chains.get(chain, ()):
            if not (target := _target(text)).startswith(f'{self._prefix}x'):
                # A shortcut's leaf only repeats what the general tree has.
                with contextlib.suppress(rules.Unexpected):
                    yield rules.parse(text)
            elif target not in seen:
                yield from self._leaves(chains, target, seen)

    def _is_whole(
        self, shares: Mapping[table_.Table, _Share], version: int
    ) -> bool:
        """Half of a port's rules could pass what all of them would drop."""
        filter_, raw = (
            shares.get(table_.Table(version, name), _Share())
            for name in ('filter', 'raw')
        )
        forward, sg_chain = (self._prefix + n for n in ('FORWARD', 'sg-chain'))
        sent = {
            rule.device
            for rule in filter_.entries.get(forward, ())
            if rule.target == sg_chain
        }
        judged = {rule.device for rule in filter_.entries.get(sg_chain, ())}
        ends = {_target(lines[-1]) for lines in filter_.chains.values()}
        raw_count = sum(map(len, raw.entries.values()))
        return (
            sent == judged
            and ends <= {'DROP', f'{self._prefix}sg-fallback'}
            and raw_count == (_RAW_RULE_COUNT if sent else 0)
        )


def _target(text: str) -> str:
    return text.rpartition(' ')[2]
