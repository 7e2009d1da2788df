# SPDX-License-Identifier: Apache-2.0
"""Turns Neutron's flat chains into trees on the prefixes of device names.

Neutron's own rules are the leaves, so this holds for any packet.
"""

from collections.abc import Mapping
from collections.abc import Sequence
import copy
import hashlib
import os
from typing import Self

from os_vif_internalport.neutron import rules

# Ids are hexadecimal, so another level would not shorten a list of this many.
_FAN_OUT = 16
# iptables-nft refuses 16 nested chains. A packet can pass through two of these
# trees and four of Neutron's chains, or through a shortcut and one tree.
_MAX_LEVELS = 4
# "tap" or "qvb"
_KIND_LENGTH = 3
_HASH_LENGTH = 10


class Index:
    def __init__(self, flat: rules.Flat, chain_prefix: str) -> None:
        self.flat = flat
        self.chains: dict[str, list[rules.Rule]] = {}
        self._chain_prefix = chain_prefix
        for chain in flat.chains:
            self.chains[chain] = self._root(chain)

    def copy(self) -> Self:
        other = copy.copy(self)
        other.chains = {name: [*chain] for name, chain in self.chains.items()}
        return other

    def add(self, label: str, chain: list[rules.Rule]) -> str:
        """Add a chain, and return its name."""
        # A name that stays the same lets Neutron load only what has changed.
        digest = hashlib.sha256(label.encode()).hexdigest()
        name = self._chain_prefix + digest[:_HASH_LENGTH]
        self.chains[name] = chain
        return name

    def _root(self, chain: str) -> list[rules.Rule]:
        root = []
        for number, run in enumerate(self.flat.runs(self.flat.chains[chain])):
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
                top = self._tree(f'{chain} {number}', field, kind, leaves)
                guard = rules.Match.on(field, f'{kind}+', is_bridged)
                root.append(guard.then(f'-j {top}'))
        return root

    def _tree(
        self,
        label: str,
        field: str,
        prefix: str,
        leaves: Mapping[str, Sequence[rules.Rule]],
        level: int = 1,
    ) -> str:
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
                below = self._tree(label, field, key, branch, level + 1)
                node.append(
                    rules.Match.on(field, f'{key}+').then(f'-g {below}')
                )
        return self.add(f'{label} {field} {prefix}+', node)
