# SPDX-License-Identifier: Apache-2.0
"""Arranges rules as a tree of chains, on the digits of their keys.

Tenants choose the keys, so the tree's shape must hold for any of them:

* A chain belongs to one prefix, and holds only what lies below it. So a new
  key changes a few rules on its own path, and renames nothing.
* A chain has at most two rules for each next digit.
* Keys that leave a path one by one would make it as deep as they are long. So
  a branch that grows too high is cut off, and hung from the top. So is
  one with many keys, if a few others would lengthen the way to it.
"""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
import itertools
import operator
import os
from typing import NamedTuple

# A goto to so few rules would save nothing.
_TOO_FEW_RULES = 2
# A branch is large if it has so many keys, and this share of all. It dwarfs
# its siblings if it has this share of their parent's.
_LARGE, _LARGE_SHARE, _DWARFING_SHARE = 16, 1 / 8, 3 / 4


class Branch(NamedTuple):
    prefix: str
    chain: str
    key_count: int


class Node(NamedTuple):
    """A chain's rules: gotos, each to a branch, and then leaves."""

    branches: Sequence[Branch] = ()
    leaves: Sequence[str] = ()
    height: int = 0


def grow(
    leaves: Mapping[str, Sequence[str]],
    add_chain: Callable[[str, Node], str],
    max_height: int,
    favours_large: bool = False,
) -> tuple[list[Branch], Node]:
    """Return the branches that were cut off, and the rest of the top.

    No key is a prefix of another. ``add_chain`` takes a prefix and its node,
    and returns the chain's name. A branch that was cut comes before any whose
    prefix covers it.
    """
    cut: list[Branch] = []
    large = max(_LARGE, _LARGE_SHARE * len(leaves))

    def below(keys: list[str], parent_count: int) -> Node:
        cut_before = len(cut)
        if len(keys) == 1:
            prefix, node = keys[0], Node((), leaves[keys[0]])
        else:
            prefix = os.path.commonprefix([keys[0], keys[-1]])
            digit = operator.itemgetter(len(prefix))
            parts = [
                below([*k], len(keys))
                for _, k in itertools.groupby(keys, digit)
            ]
            node = Node(
                [branch for part in parts for branch in part.branches],
                [leaf for part in parts for leaf in part.leaves],
                max(part.height for part in parts),
            )
        if len(node.branches) + len(node.leaves) <= _TOO_FEW_RULES:
            return node
        # Those that were cut off further down do not come this way.
        count = len(keys) - sum(b.key_count for b in cut[cut_before:])
        is_favoured = favours_large and count >= max(
            large, _DWARFING_SHARE * parent_count
        )
        if is_favoured and count > len(leaves) / 2:
            # There is only one such, so the top has room for its gotos.
            cut.extend(node.branches)
            return Node((), node.leaves)
        branch = Branch(prefix, add_chain(prefix, node), count)
        if node.height + 1 < max_height and not is_favoured:
            return Node([branch], (), node.height + 1)
        cut.append(branch)
        return Node()

    return cut, below(sorted(leaves), len(leaves))
