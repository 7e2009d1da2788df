# SPDX-License-Identifier: Apache-2.0
"""Proves that the index does to every packet what the flat rules do.

It takes the text of both, and shares no code with the builder: the audit reads
the rules, and follows packets through the flat ones. It follows every branch,
and accepts only shapes whose meaning is plain.

It takes two things on trust. A port's own chains only return or drop. And a
device named "qvb…" is no bridge.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import functools
import itertools
from typing import NamedTuple

from os_vif_internalport.contract import query
from os_vif_internalport.iptables.audit import packet
from os_vif_internalport.iptables.audit import rules
from os_vif_internalport.iptables.audit import tables
from os_vif_internalport.iptables.audit import trace

_Chains = Mapping[str, Sequence[str]]
#: A target and its options.
_Action = tuple[str, ...]

_BRIDGE, _DEVICE_IN, _DEVICE_OUT = map(
    packet.Route._fields.index, ('bridge', 'device_in', 'device_out')
)
_BRIDGED = rules.DeviceTest(_DEVICE_OUT, '+', False)
_ADDRESSES = (packet.Field.SOURCE, packet.Field.DESTINATION)
_ACCEPT, _RETURN = ('ACCEPT',), ('RETURN',)
_MAX_DEPTH = 8


class Unproven(Exception):
    """The index may differ from the flat rules. The message says where."""


class _Rule(NamedTuple):
    read: rules.Rule
    action: _Action
    #: The one device that it tests, if so: its place in a route, and its name.
    slot: int | None
    name: str
    is_bridged: bool


class Proof:
    """Of indexes of these chains. Its checks raise ``Unproven``."""

    def __init__(self, flat: _Chains, wrap_name: str) -> None:
        self._flat = {name: [*map(_read, flat[name])] for name in flat}
        self._table = tables.Table('flat')
        self._port_chains: set[str] = set()
        self._tests_device_out = False
        self._fates: dict[tuple[str, packet.Route], Sequence[_Action]] = {}
        for rule in itertools.chain(*self._flat.values()):
            _require(_is_plain(rule), 'has an unknown form', rule)
            target = rule.read.target
            if target.startswith(f'{wrap_name}-') and target not in flat:
                self._port_chains.add(target)
            self._tests_device_out |= (
                rule.is_bridged or rule.slot == _DEVICE_OUT
            )
        for name in (*flat, *self._port_chains):
            chain = tables.Chain(name, None, lambda text: _read(text).read)
            chain.texts += flat.get(name, ())
            self._table.chains[name] = chain

    def check_index(self, index: _Chains) -> None:
        """Each packet meets the same rules, in an order as good."""
        ours = {name: index[name] for name in index if name not in self._flat}
        for chain, flat in self._flat.items():
            names: dict[int | None, set[str]] = {}
            for rule in flat:
                names.setdefault(rule.slot, set()).add(rule.name)
            met = []
            for rule in map(_read, index[chain]):
                if rule.read.target not in ours:
                    met.append(rule)
                    continue
                _require(not rule.read.is_goto, 'skips the rest', rule)
                taken = _taken(rule, names.get(rule.slot, ()))
                met += _leaves(ours, rule, taken)
            self._check_order(flat, met)

    def check_shortcuts(self, index: _Chains, whole: _Chains) -> None:
        """``whole`` is that proven index, behind sound shortcuts."""
        added = {name: whole[name] for name in whole if name not in index}
        for chain, general in index.items():
            root = whole[chain]
            if root == general:
                continue
            if chain not in self._flat or not root:
                raise Unproven(f'a shortcut has changed {chain}')
            last = _read(root[-1]).read
            # From a goto there is no way back, so each chain of such a
            # shortcut must hand on what it misses.
            hands_on = last.is_goto and not (last.devices or last.tests)
            rest = [last.text] if hands_on else general
            entries = root[: max(len(root) - len(rest), 0)]
            if [*entries, *rest] != root or (
                hands_on and added.get(last.target) != general
            ):
                raise Unproven(f'a shortcut has changed {chain}')
            otherwise = rest if hands_on else []
            for entry in map(_read, entries):
                _require(entry.read.is_goto == hands_on, 'is no entry', entry)
                self._check_shortcut(chain, added, entry, otherwise)

    def _check_order(self, flat: list[_Rule], met: list[_Rule]) -> None:
        """No rule has passed one that a packet could meet to another end."""
        positions = {
            rule.read.text: position for position, rule in enumerate(flat)
        }
        # The furthest place so far, of each device and of each kind of rule.
        devices: dict[tuple[int | None, str], int] = {}
        kinds: dict[tuple[int | None, _Action | None], int] = {}
        for rule in met:
            position = positions.pop(rule.read.text, -1)
            _require(position >= 0, 'is added', rule)
            is_call = rule.read.target in self._port_chains
            effect = None if is_call else rule.action
            in_order = devices.get((rule.slot, rule.name), -1) < position
            for (slot, other), furthest in kinds.items():
                if furthest > position and _overlap(slot, rule.slot):
                    in_order &= other == effect
            _require(in_order, 'is out of place', rule)
            devices[rule.slot, rule.name] = position
            if position > kinds.get((rule.slot, effect), -1):
                kinds[rule.slot, effect] = position
        for text in positions:
            raise Unproven(f'a rule is lost: {text}')

    def _check_shortcut(
        self,
        chain: str,
        added: _Chains,
        branch: _Rule,
        otherwise: Sequence[str],
        depth: int = 1,
    ) -> None:
        """Whichever way leads to a leaf, the leaf must be right by itself."""
        node = _body(added, branch, depth)
        end = len(node) - len(otherwise)
        _require([*node[end:]] == otherwise, 'leads to a dead end', branch)
        for _, group in itertools.groupby(
            map(_read, node[:end]), lambda r: (r.read.devices, r.read.tests)
        ):
            first, *others = leaf = [*group]
            if first.read.is_goto and not others:
                self._check_shortcut(chain, added, first, otherwise, depth + 1)
                continue
            actions = [rule.action for rule in leaf if not rule.read.is_goto]
            _require(
                len(actions) == len(leaf)
                and actions == self._fate(chain, first)
                and (bool(otherwise) or actions[-1] == _ACCEPT),
                'does not do as the flat rules do',
                first,
            )

    def _fate(self, chain: str, leaf: _Rule) -> Sequence[_Action]:
        """Return what the flat chain does to all packets of a leaf."""
        named = {
            s: name for s, name, _ in leaf.read.devices if name[-1] != '+'
        }
        _require(
            _DEVICE_IN in named
            and (_DEVICE_OUT in named or not self._tests_device_out),
            'is for more than one way',
            leaf,
        )
        route = packet.Route('qbr', named[_DEVICE_IN], named.get(_DEVICE_OUT))
        if (chain, route) not in self._fates:
            # No flat rule looks inside a packet, so any will do.
            path = trace.follow(
                self._table, chain, route, packet.Packet(0, 0), tables.Ipsets()
            )
            _require(path.fate is not query.Fate.UNKNOWN, 'is unclear', leaf)
            actions = [
                (rule.target, *rule.target_options)
                for _, rule in path.hops
                if rule and rule.target not in self._flat
            ]
            if actions[-1:] != [_ACCEPT]:
                actions.append(_RETURN)
            self._fates[chain, route] = actions
        return self._fates[chain, route]


# Few rules change between two applies.
@functools.lru_cache(maxsize=2**16)
def _read(text: str) -> _Rule:
    read = rules.parse(text)
    if (
        read.unknown
        or read.set_tests
        or any(test.field not in _ADDRESSES for test in read.tests)
        # The audit takes it for "-i", as holds on a bridge alone.
        or '-o' in text.split()
        or any(device.is_negated for device in read.devices)
    ):
        raise Unproven(f'a rule has an unknown form: {text}')
    named = [device for device in read.devices if device != _BRIDGED]
    slot, name = named[0][:2] if len(named) == 1 else (None, '')
    action = (read.target, *read.target_options)
    return _Rule(read, action, slot, name, _BRIDGED in read.devices)


def _is_plain(rule: _Rule) -> bool:
    """Whether it means the same in any chain, and names one device or none."""
    return not (
        rule.read.tests
        or rule.read.is_goto
        or rule.action == _RETURN
        or (rule.read.devices and rule.slot is None)
        or rule.name.endswith('+')
        or (rule.slot == _BRIDGE and not rule.name.startswith('qvb'))
    )


def _overlap(slot: int | None, other: int | None) -> bool:
    """Whether a packet can match rules on two different devices there."""
    if slot is None or other is None:
        return True
    return slot != other and _BRIDGE not in (slot, other)


def _taken(branch: _Rule, names: Iterable[str]) -> set[str]:
    _require(bool(branch.name) and not branch.read.tests, 'is unclear', branch)
    if not branch.name.endswith('+'):
        return {branch.name}.intersection(names)
    prefix = branch.name[:-1]
    return {name for name in names if name.startswith(prefix)}


def _leaves(
    ours: _Chains, branch: _Rule, names: set[str], depth: int = 1
) -> Iterator[_Rule]:
    """Follow these devices' packets down a branch. Yield what they meet."""
    for rule in map(_read, _body(ours, branch, depth)):
        _require(rule.slot == branch.slot, 'is in the wrong tree', rule)
        leaves: Iterable[_Rule] = [rule]
        if rule.read.is_goto:
            taken = _taken(rule, names)
            names -= taken
            leaves = _leaves(ours, rule, taken, depth + 1)
        else:
            _require(rule.name in names, 'is where no packet comes', rule)
        for leaf in leaves:
            _require(leaf.is_bridged >= branch.is_bridged, 'is hidden', leaf)
            yield leaf


def _body(ours: _Chains, branch: _Rule, depth: int) -> Sequence[str]:
    _require(depth <= _MAX_DEPTH, 'is too deep', branch)
    _require(branch.read.target in ours, 'leads to no chain of ours', branch)
    return ours[branch.read.target]


def _require(holds: bool, fault: str, rule: _Rule) -> None:
    if not holds:
        raise Unproven(f'a rule {fault}: {rule.read.text}')
