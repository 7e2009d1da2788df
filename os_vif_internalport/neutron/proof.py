# SPDX-License-Identifier: Apache-2.0
"""Proves that each device meets the same rules, in the same order, as flat.

It knows nothing of how the index was built. It follows every branch once,
and accepts only shapes whose meaning is plain.
"""

import collections
from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import itertools

from os_vif_internalport.neutron import rules

_MAX_DEPTH = 5


def check(
    flat: rules.Flat, indexed: rules.Chains, hot: Collection[str]
) -> None:
    """Raise ``rules.Unexpected`` unless the two do the same to any packet."""
    proof = _Proof(flat, indexed)
    for chain in flat.chains:
        root = indexed[chain]
        crossings = list(flat.crossings(chain)) if chain in hot else []
        if crossings:
            root = proof.check_shortcut(root, crossings)
        proof.check_general(root, flat.chains[chain])


class _Proof:
    def __init__(self, flat: rules.Flat, indexed: rules.Chains) -> None:
        self._flat = flat
        self._indexed = indexed
        self._ours = indexed.keys() - flat.chains.keys()

    def check_general(
        self, root: Sequence[rules.Rule], flat: Sequence[rules.Rule]
    ) -> None:
        met = []
        for rule in root:
            _require(not rule.is_goto, 'skips the rest of its chain', rule)
            if rule.target not in self._ours:
                met.append(rule)
                continue
            for leaf in self._leaves(rule, ()):
                _require(leaf.target not in self._ours, 'is no leaf', leaf)
                met.append(leaf)
        for ours, neutrons in itertools.zip_longest(
            self._by_device(met), self._by_device(flat)
        ):
            _require(
                ours == neutrons, 'is lost or out of place', neutrons or ours
            )

    def check_shortcut(
        self, root: Sequence[rules.Rule], crossings: Sequence[rules.Crossing]
    ) -> Sequence[rules.Rule]:
        """Return the rules for the packets that the shortcut leaves alone."""
        if not root or root[0].match != rules.Match('qbr+'):
            raise rules.Unexpected('a chain does not start with its shortcut')
        entry, *rest = root
        otherwise: Sequence[rules.Rule] = ()
        if entry.is_goto:
            # There is no way back, so each chain must hand on what it misses.
            otherwise = rest
            _require(
                len(rest) == 1
                and rest[0].is_goto
                and rest[0].match == rules.Match()
                and rest[0].target in self._ours,
                'has no way on',
                entry,
            )
            rest = list(self._indexed[rest[0].target])

        found = collections.defaultdict(list)
        for leaf in self._leaves(entry, otherwise):
            _require(leaf.is_goto, 'does not end the lookup', leaf)
            for rule in self._body(leaf, otherwise):
                _require(not rule.match.device_in, 'names a bridge', rule)
                _require(
                    entry.is_goto or rule.action != rules.RETURN,
                    'would return to the general rules',
                    rule,
                )
                packet = rule.match._replace(device_in=leaf.match.device_in)
                found[packet].append(rule.action)
        for crossing in crossings:
            if tuple(found.pop(crossing.packet, ())) != crossing.actions:
                raise rules.Unexpected(
                    f'the shortcut differs from {crossing.packet.physdev_in}'
                )
        if found:
            raise rules.Unexpected('the shortcut takes packets of no port')
        return rest

    def _leaves(
        self,
        branch: rules.Rule,
        otherwise: Sequence[rules.Rule],
        depth: int = 1,
    ) -> Iterator[rules.Rule]:
        """Yield the leaves below a branch, each met whenever it matches."""
        _require(depth <= _MAX_DEPTH, 'is too deep', branch)
        _require(_is_branch(branch), 'is no branch', branch)
        [(field, pattern)] = branch.match.devices
        node = self._body(branch, otherwise)
        for rule in node:
            devices = rule.match.devices
            _require(
                len(devices) == 1
                and devices[0][0] == field
                and devices[0][1].startswith(pattern.removesuffix('+')),
                'is on a branch that its packets do not take',
                rule,
            )
        _require_no_shadow(node)
        for rule in node:
            leaves: Iterable[rules.Rule] = [rule]
            if _is_branch(rule):
                _require(rule.is_goto, 'does not end the lookup', rule)
                leaves = self._leaves(rule, otherwise, depth + 1)
            for leaf in leaves:
                _require(
                    leaf.match.is_bridged or not branch.match.is_bridged,
                    'is met only by bridged packets',
                    leaf,
                )
                yield leaf

    def _body(
        self, rule: rules.Rule, otherwise: Sequence[rules.Rule]
    ) -> Sequence[rules.Rule]:
        _require(rule.target in self._ours, 'leads to no chain of ours', rule)
        chain = self._indexed[rule.target]
        end = len(chain) - len(otherwise)
        _require([*chain[end:]] == [*otherwise], 'leads to a dead end', rule)
        return chain[:end]

    def _by_device(self, chain: Iterable[rules.Rule]) -> Iterator[rules.Rule]:
        # The sort is stable, so it keeps the order of each device's rules.
        for run in self._flat.runs(chain):
            yield from sorted(run, key=lambda rule: rule.match.devices)


def _is_branch(rule: rules.Rule) -> bool:
    devices = rule.match.devices
    return len(devices) == 1 and devices[0][1].endswith('+')


def _require_no_shadow(node: Iterable[rules.Rule]) -> None:
    """A goto never comes back, so no other rule may match its packets."""

    def stem(rule: rules.Rule) -> str:
        return rule.match.devices[0][1].removesuffix('+')

    # Sorted, all that a prefix covers comes right after it.
    ordered = sorted(node, key=lambda rule: (stem(rule), not rule.is_goto))
    for rule, after in itertools.pairwise(ordered):
        is_covered = stem(after) == stem(rule) or (
            _is_branch(rule) and stem(after).startswith(stem(rule))
        )
        _require(not (rule.is_goto and is_covered), 'is hidden', after)


def _require(holds: bool, fault: str, rule: rules.Rule | None) -> None:
    if not holds:
        raise rules.Unexpected(f'a rule {fault}: {rule and rule.text}')
