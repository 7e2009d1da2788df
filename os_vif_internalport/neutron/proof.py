# SPDX-License-Identifier: Apache-2.0
"""Proves that each device meets the same rules, in the same order, as flat.

It knows nothing of how the index was built. It follows every branch once,
and accepts only shapes whose meaning is plain.
"""

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
from collections.abc import Set
import itertools

from os_vif_internalport.neutron import rules

_MAX_DEPTH = 8
# One for each direction.
_ENTRIES = 2
_ANY = rules.Match()


def check_index(flat: rules.Flat, index: rules.Chains) -> None:
    """Raise ``rules.Unexpected`` unless the two do the same to any packet."""
    proof = _Proof(flat, index)
    for chain in flat.chains:
        proof.check_index(index[chain], flat.chains[chain])


def check_shortcuts(
    flat: rules.Flat,
    index: rules.Chains,
    whole: rules.Chains,
    shortcuts: Mapping[str, Set[rules.Match]],
) -> None:
    """Raise unless ``whole`` is a proven index behind sound shortcuts.

    ``shortcuts`` has the packets that each chain's shortcut claims to take.
    """
    proof = _Proof(flat, whole)
    for chain in index:
        rest = whole[chain]
        if packets := shortcuts.get(chain):
            rest = proof.check_shortcut(chain, packets)
        if rest != index[chain]:
            raise rules.Unexpected(f'a shortcut has changed {chain}')


class _Proof:
    def __init__(self, flat: rules.Flat, indexed: rules.Chains) -> None:
        self._flat = flat
        self._indexed = indexed
        self._ours = indexed.keys() - flat.chains.keys()

    def check_index(
        self, root: Sequence[rules.Rule], flat: Sequence[rules.Rule]
    ) -> None:
        met = []
        for rule in root:
            _require(not rule.is_goto, 'skips the rest of its chain', rule)
            if rule.target not in self._ours:
                met.append(rule)
                continue
            for leaf in self._leaves(rule):
                _require(leaf.target not in self._ours, 'is no leaf', leaf)
                met.append(leaf)
        for ours, neutrons in itertools.zip_longest(
            self._by_device(met), self._by_device(flat)
        ):
            _require(
                ours == neutrons, 'is lost or out of place', neutrons or ours
            )

    def check_shortcut(
        self, chain: str, packets: Set[rules.Match]
    ) -> Sequence[rules.Rule]:
        """Return the rules for the packets that the shortcut leaves alone."""
        root = self._indexed[chain]
        entries, rest = root[:_ENTRIES], root[_ENTRIES:]
        otherwise: Sequence[rules.Rule] = ()
        if any(entry.is_goto for entry in entries):
            # There is no way back, so each chain must hand on what it misses.
            otherwise = rest
            if len(rest) != 1 or rest[0] != _ANY.then(f'-g {rest[0].target}'):
                raise rules.Unexpected('a shortcut does not lead to the index')
            rest = self._body(rest[0])
        taken: set[rules.Match] = set()
        for entry in entries:
            _require(entry.is_goto == bool(otherwise), 'is no entry', entry)
            taken.update(self._taken(chain, entry, otherwise))
        if taken != packets:
            raise rules.Unexpected('a branch of the shortcut is lost')
        return rest

    def _taken(
        self,
        chain: str,
        branch: rules.Rule,
        otherwise: Sequence[rules.Rule],
        depth: int = 1,
    ) -> Iterator[rules.Match]:
        """Whichever way leads to a leaf, the leaf must be right by itself."""
        _require(depth <= _MAX_DEPTH, 'is too deep', branch)
        node = self._body(branch)
        end = len(node) - len(otherwise)
        _require([*node[end:]] == [*otherwise], 'leads to a dead end', branch)
        for packet, group in itertools.groupby(node[:end], lambda r: r.match):
            first, *others = group
            if first.is_goto and not others:
                yield from self._taken(chain, first, otherwise, depth + 1)
                continue
            actions = tuple(rule.action for rule in (first, *others))
            _require(
                bool(packet.physdev_in)
                and not any(name.endswith('+') for _, name in packet.devices)
                and actions == self._flat.fate(chain, packet)
                and (bool(otherwise) or actions[-1] == rules.ACCEPT),
                'does not do as the flat rules do',
                first,
            )
            yield packet

    def _leaves(
        self, branch: rules.Rule, depth: int = 1
    ) -> Iterator[rules.Rule]:
        """Yield the leaves below a branch, each met whenever it matches."""
        _require(depth <= _MAX_DEPTH, 'is too deep', branch)
        _require(_is_branch(branch), 'is no branch', branch)
        [(field, pattern)] = branch.match.devices
        node = self._body(branch)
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
                leaves = self._leaves(rule, depth + 1)
            for leaf in leaves:
                _require(
                    leaf.match.is_bridged or not branch.match.is_bridged,
                    'is met only by bridged packets',
                    leaf,
                )
                yield leaf

    def _body(self, rule: rules.Rule) -> Sequence[rules.Rule]:
        _require(rule.target in self._ours, 'leads to no chain of ours', rule)
        return self._indexed[rule.target]

    def _by_device(self, chain: Iterable[rules.Rule]) -> Iterator[rules.Rule]:
        # The sort is stable, so it keeps the order of each device's rules.
        for run in self._flat.runs(chain):
            yield from sorted(run, key=lambda rule: rule.match.devices)


def _is_branch(rule: rules.Rule) -> bool:
    devices = rule.match.devices
    is_prefix = len(devices) == 1 and devices[0][1].endswith('+')
    return is_prefix and not rule.match.address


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
