# SPDX-License-Identifier: Apache-2.0
"""Follows all packets of a route at once, to find one that gets through.

A chain becomes a graph of decisions, and a decision whose two ways end alike
is left out. So a sound firewall shrinks to ``End.STOPPED``, and only one that
may leak has to be searched.
"""

from __future__ import annotations

from collections.abc import Container
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses
import enum
import functools
from typing import Union

from os_vif_internalport.iptables.audit import packet as packet_
from os_vif_internalport.iptables.audit import ranges
from os_vif_internalport.iptables.audit import rules
from os_vif_internalport.iptables.audit import tables

#: Packets: the values that each ``packet.Field`` may have.
Box = tuple[ranges.Ranges, ...]

_MAX_STEPS = 20_000


class End(enum.Enum):
    #: Dropped, or of no further interest.
    STOPPED = enum.auto()
    PASSED = enum.auto()
    UNKNOWN = enum.auto()


class Fork:
    __slots__ = ('otherwise', 'rule', 'then')

    def __init__(self, rule: rules.Rule, then: Node, otherwise: Node) -> None:
        self.rule, self.then, self.otherwise = rule, then, otherwise


Node = Union[End, Fork]


class TooIntricate(Exception):
    """A search was given up."""


@dataclasses.dataclass(frozen=True)
class Witness:
    box: Box
    #: False if it gets through only if a rule does what we cannot tell.
    is_certain: bool


class Scope:
    """The packets of interest. It remembers which rules they all match."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self._known: dict[rules.Rule, bool | None] = {}

    def match(self, rule: rules.Rule) -> bool | None:
        """Return None unless all of the packets match, or none does."""
        if rule not in self._known:
            inside = _narrowed(self.box, rule.tests)
            is_all = inside == self.box and not (
                rule.unknown or rule.set_tests
            )
            self._known[rule] = (is_all or None) if inside else False
        return self._known[rule]


def of_chain(
    table: tables.Table,
    chain: str,
    route: packet_.Route,
    stops: Container[object],
    scope: Scope | None = None,
) -> Node:
    """A packet is stopped at each rule, or name of a chain, in ``stops``."""
    chains, ignores = table.chains, table.ignores
    known: dict[tuple[str, int], tuple[Node, Node]] = {}

    def enter(name: str, on_return: Node) -> Node:
        if name in stops:
            return End.STOPPED
        if ignores(name, route):
            return on_return
        key = (name, id(on_return))
        if key not in known:
            # Holding on_return keeps its id from being reused.
            known[key] = (walk(name, on_return), on_return)
        return known[key][0]

    def walk(name: str, on_return: Node) -> Node:
        node = on_return
        for rule in reversed(chains[name].rules_for(route)):
            target = rule.target
            if rule in stops:
                then: Node = End.STOPPED
            elif target in chains:
                then = enter(target, on_return if rule.is_goto else node)
            elif target == 'RETURN':
                then = on_return
            else:
                then = node if target in rules.PASSIVE else _end(target)
            if then is not node:
                node = _fork(rule, then, node, scope)
        return node

    return walk(chain, _end(chains[chain].policy or 'ACCEPT'))


def none_of(permits: Iterable[rules.Rule]) -> Node:
    """Pass the packets that match none of these rules."""
    node: Node = End.PASSED
    for rule in permits:
        node = _fork(rule, End.STOPPED, node, None)
    return node


def search(
    graphs: Sequence[Node], box: Box, ipsets: tables.Ipsets
) -> Witness | None:
    """Find packets that all graphs pass, and certain ones if there are any."""
    doubtful = None
    todo = [(0, graphs[0], box, True)]
    for _ in range(_MAX_STEPS):
        if not todo:
            return doubtful
        number, node, box, is_certain = todo.pop()
        if node is End.STOPPED or (doubtful and not is_certain):
            continue
        if isinstance(node, Fork):
            todo += [
                (number, branch, part, is_certain and is_sure)
                for branch, part, is_sure in _branches(node, box, ipsets)
            ]
            continue
        is_certain = is_certain and node is End.PASSED
        if number + 1 < len(graphs):
            todo.append((number + 1, graphs[number + 1], box, is_certain))
        elif is_certain:
            return Witness(box, True)
        else:
            doubtful = Witness(box, False)
    if doubtful:
        return doubtful
    raise TooIntricate


def _fork(
    rule: rules.Rule, then: Node, otherwise: Node, scope: Scope | None
) -> Node:
    if not rule.looks_inside:
        return then
    if scope and (matches := scope.match(rule)) is not None:
        return then if matches else otherwise
    # The next rule asks the same, so what missed this one will miss it too.
    while isinstance(otherwise, Fork) and _are_alike(rule, otherwise.rule):
        otherwise = otherwise.otherwise
    return then if then is otherwise else Fork(rule, then, otherwise)


def _are_alike(one: rules.Rule, other: rules.Rule) -> bool:
    return (
        one.tests == other.tests
        and one.set_tests == other.set_tests
        and not (one.unknown or other.unknown)
    )


@functools.cache
def _end(target: str) -> End:
    if target == 'ACCEPT':
        return End.PASSED
    return End.STOPPED if target in rules.DROPPING else End.UNKNOWN


def _branches(
    fork: Fork, box: Box, ipsets: tables.Ipsets
) -> Iterator[tuple[Node, Box, bool]]:
    """Split packets by a rule. Yield where each part goes, and if surely."""
    tests = ipsets.tests(fork.rule)
    is_understood = tests is not None and not fork.rule.unknown
    for field, values in fork.rule.tests if tests is None else tests:
        opposite = rules.Test(field, ranges.opposite(values))
        if outside := _narrowed(box, [opposite]):
            yield fork.otherwise, outside, True
        box = _narrowed(box, [rules.Test(field, values)])
        if not box:
            return
    if not is_understood:
        yield fork.otherwise, box, False
    yield fork.then, box, is_understood


def _narrowed(box: Box, tests: Iterable[rules.Test]) -> Box:
    """Return the packets that pass the tests, or () if there are none."""
    fields = [*box]
    for field, values in tests:
        fields[field] = ranges.common(fields[field], values)
        if not fields[field]:
            return ()
    return tuple(fields)
