# SPDX-License-Identifier: Apache-2.0
"""Turns Neutron's flat chains into trees on the prefixes of device names.

Neutron's own rules are the leaves, so this holds for any packet.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
import copy
import hashlib

from os_vif_internalport.iptables.driver import rules
from os_vif_internalport.iptables.driver import trie

# iptables-nft refuses 16 nested chains. A packet can pass through two of these
# trees and four of Neutron's chains, or through a shortcut and one tree. The
# top of a tree can add one chain to its height.
_MAX_HEIGHT = 4
# "tap" or "qvb"
_KIND_LENGTH = 3
_HASH_LENGTH = 10
# Ends a whole name, so that none is a prefix of another.
_END = ' '


class Index:
    def __init__(self, flat: rules.Flat, chain_prefix: str) -> None:
        self.flat = flat
        self.chains: dict[str, Sequence[str]] = {}
        self._chain_prefix = chain_prefix
        for chain in flat.chains:
            self.chains[chain] = self._root(chain)

    def copy(self) -> Index:
        other = copy.copy(self)
        other.chains = dict(self.chains)
        return other

    def add(self, label: str, chain: Sequence[str]) -> str:
        """Add a chain, and return its name."""
        # A name that stays the same lets Neutron load only what has changed.
        digest = hashlib.sha256(label.encode()).hexdigest()
        name = self._chain_prefix + digest[:_HASH_LENGTH]
        # Tenants choose what goes into a label, and could find two that clash.
        if name in self.chains:
            return self.add(f'{label}, again', chain)
        self.chains[name] = chain
        return name

    def add_tree(
        self,
        label: str,
        leaves: Mapping[str, Sequence[str]],
        goto: Callable[[trie.Branch], str],
        max_height: int,
        max_cuts: int | None = None,
        otherwise: Sequence[str] = (),
    ) -> str:
        """Add a tree whose chains end with ``otherwise``. Return its top.

        Of the branches that are cut, only the ``max_cuts`` largest are kept.
        """
        below: dict[str, Sequence[trie.Branch]] = {}

        def add_chain(prefix: str, node: trie.Node) -> str:
            name = self.add(
                f'{label} {prefix}',
                [*map(goto, node.branches), *node.leaves, *otherwise],
            )
            below[name] = node.branches
            return name

        def remove(branch: trie.Branch) -> None:
            del self.chains[branch.chain]
            for each in below[branch.chain]:
                remove(each)

        cut, top = trie.grow(
            leaves, add_chain, max_height, favours_large=max_cuts is not None
        )
        if max_cuts is not None:
            for branch in sorted(cut, key=lambda b: -b.key_count)[max_cuts:]:
                cut.remove(branch)
                remove(branch)
        branches = [*cut, *top.branches]
        if len(branches) == 1 and not top.leaves:
            return branches[0].chain
        return add_chain('top', trie.Node(branches, top.leaves))

    def _root(self, chain: str) -> list[str]:
        root = []
        seen: collections.Counter[str] = collections.Counter()
        for kind, run in self.flat.runs(self.flat.chains[chain]):
            # Not by its place, which changes when a run before it ends.
            seen[kind] += 1
            trees: dict[rules.Device, dict[str, list[str]]] = {}
            for rule in run:
                if not rule.device:
                    root.append(rule.text)
                    continue
                field, name = rule.device
                leaves = trees.setdefault((field, name[:_KIND_LENGTH]), {})
                leaves.setdefault(name + _END, []).append(rule.text)
            is_bridged = all(rule.is_bridged for rule in run)
            for (field, start), leaves in sorted(trees.items()):
                top = self.add_tree(
                    f'{chain} {kind} {seen[kind]} {field} {start}',
                    leaves,
                    _goto_by(field),
                    _MAX_HEIGHT,
                )
                match = rules.match(
                    (field, f'{start}+'), is_bridged=is_bridged
                )
                root.append(f'{match} -j {top}')
        return root


def _goto_by(field: str) -> Callable[[trie.Branch], str]:
    def goto(branch: trie.Branch) -> str:
        is_whole = branch.prefix.endswith(_END)
        pattern = branch.prefix[:-1] if is_whole else f'{branch.prefix}+'
        return f'{rules.match((field, pattern))} -g {branch.chain}'

    return goto
