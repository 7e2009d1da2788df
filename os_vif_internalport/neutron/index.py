# SPDX-License-Identifier: Apache-2.0
"""Turns Neutron's flat chains into lookups.

Each chain becomes a tree on the prefixes of device names, with Neutron's own
rules for leaves. That holds for any packet.

Nearly every packet, though, just crosses a port's own bridge. In the chains
that all of them meet, a shortcut comes first: a tree on the bridge's name,
which is far cheaper to match than physdev, with what the flat rules do to
exactly such a packet. Any other packet goes on to the general tree.
"""

import collections
from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
import hashlib
import os

from os_vif_internalport.neutron import rules

# Ids are hexadecimal, so another level would not shorten a list of this many.
_FAN_OUT = 16
# iptables-nft refuses 16 nested chains. A packet can pass through two trees
# and four of Neutron's chains, or through two trees and three of ours.
_MAX_LEVELS = 4
# "tap" or "qvb"
_KIND_LENGTH = 3
_HASH_LENGTH = 10

_Leaves = Mapping[str, Sequence[rules.Rule]]


def build(
    flat: rules.Flat, hot: Collection[str], chain_prefix: str
) -> rules.Chains:
    """Return chains in place of the flat ones, with a shortcut in ``hot``."""
    builder = _Builder(flat, chain_prefix)
    for chain in flat.chains:
        builder.chains[chain] = builder.general(chain)
        if chain in hot:
            builder.add_shortcut(chain)
    return builder.chains


class _Builder:
    def __init__(self, flat: rules.Flat, chain_prefix: str) -> None:
        self.chains: dict[str, list[rules.Rule]] = {}
        self._flat = flat
        self._chain_prefix = chain_prefix

    def general(self, chain: str) -> list[rules.Rule]:
        root = []
        for number, run in enumerate(
            self._flat.runs(self._flat.chains[chain])
        ):
            if not run[0].match.devices:
                root += run
                continue
            trees: dict[tuple[str, str], dict[str, list[rules.Rule]]] = {}
            for rule in run:
                [(field, name)] = rule.match.devices
                leaves = trees.setdefault((field, name[:_KIND_LENGTH]), {})
                leaves.setdefault(name, []).append(rule)
            is_bridged = all(rule.match.is_bridged for rule in run)
            for (field, kind), leaves in sorted(trees.items()):
                top = self._tree(
                    f'{chain} {number} {field}', field, kind, leaves
                )
                guard = rules.Match.on(field, f'{kind}+', is_bridged)
                root.append(guard.then(f'-j {top}'))
        return root

    def add_shortcut(self, chain: str) -> None:
        crossings = list(self._flat.crossings(chain))
        if not crossings:
            return
        general = self.chains[chain]
        if all(each.actions[-1] == rules.ACCEPT for each in crossings):
            # What the shortcut does not accept comes back for the rest. The
            # kernel checks a chain once for each rule that leads to it, so a
            # goto from every port would make loading cubic.
            verb, otherwise = '-j', []
        else:
            verb = '-g'
            rest = self._add(f'{chain} general', general)
            general = otherwise = [rules.Match().then(f'-g {rest}')]

        bridges: dict[str, list[rules.Rule]] = collections.defaultdict(list)
        for crossing in crossings:
            within = crossing.packet._replace(device_in=None)
            bridge = str(crossing.packet.device_in)
            bridges[bridge] += map(within.then, crossing.actions)
        leaves = {
            bridge: [
                rules.Match(bridge).then(
                    f'-g {self._add(f"{chain} {bridge}", own + otherwise)}'
                )
            ]
            for bridge, own in bridges.items()
        }
        top = self._tree(
            f'{chain} shortcut', rules.IN, 'qbr', leaves, otherwise
        )
        self.chains[chain] = [
            rules.Match('qbr+').then(f'{verb} {top}'),
            *general,
        ]

    def _tree(
        self,
        label: str,
        field: str,
        prefix: str,
        leaves: _Leaves,
        otherwise: Sequence[rules.Rule] = (),
        level: int = 1,
    ) -> str:
        """Add the chain for the names with this prefix. Return its name."""
        is_last = len(leaves) <= _FAN_OUT or level == _MAX_LEVELS
        length = len(os.path.commonprefix(list(leaves))) + 1
        branches: dict[str, dict[str, Sequence[rules.Rule]]] = {}
        for name in sorted(leaves):
            key = name if is_last else name[:length]
            branches.setdefault(key, {})[name] = leaves[name]
        node: list[rules.Rule] = []
        for key, branch in branches.items():
            if len(branch) == 1:
                node += branch.popitem()[1]
            else:
                below = self._tree(
                    label, field, key, branch, otherwise, level + 1
                )
                node.append(
                    rules.Match.on(field, f'{key}+').then(f'-g {below}')
                )
        return self._add(f'{label} {prefix}+', [*node, *otherwise])

    def _add(self, label: str, chain: list[rules.Rule]) -> str:
        # A name that stays the same lets Neutron load only what has changed.
        digest = hashlib.sha256(label.encode()).hexdigest()
        name = self._chain_prefix + digest[:_HASH_LENGTH]
        self.chains[name] = chain
        return name
