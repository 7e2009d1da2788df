# SPDX-License-Identifier: Apache-2.0
"""Shaker's SLAs: ``[selector, ...] >> (condition)``."""

import ast
from collections.abc import Collection
from collections.abc import Iterator
from collections.abc import Mapping
import contextlib
import functools
import itertools
import operator
from typing import Any

import regex
import simpleeval

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.scenario import document
from os_vif_internalport.bench.scenario import sla_wording

#: Values by their dotted names, such as ``stats.bandwidth.avg``.
Record = Mapping[str, Any]

_MATCH_TIMEOUT_S = 1


# Cached, since most of a scenario's records have the same text.
@functools.lru_cache(maxsize=64)
def _matches(text: str, pattern: str) -> bool:
    # Python's own "re" takes years over ([a-z]+ ?)+$, and cannot be stopped.
    try:
        return bool(regex.match(pattern, text, timeout=_MATCH_TIMEOUT_S))
    except TimeoutError:
        raise ValueError(
            f'the pattern takes over {_MATCH_TIMEOUT_S} s: avoid a repeat '
            'within a repeat'
        ) from None


_OPERATORS = simpleeval.DEFAULT_OPERATORS | {
    ast.BitAnd: _matches,
    # On floats, so that no figure can grow without bound.
    ast.Mult: lambda a, b: float(a) * float(b),
    ast.Pow: lambda a, b: operator.pow(float(a), float(b)),
}
_NODES = (
    *(ast.Name, ast.Attribute, ast.Load, ast.Constant),
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.UAdd),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow),
    *(ast.BitAnd, ast.BitXor),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_FORM = "[type == 'agent'] >> (stats.bandwidth.avg > 5000)"


class SlaError(ValueError):
    """An SLA cannot be read, or cannot be worked out for a record."""


class Sla:
    def __init__(self, text: str) -> None:
        try:
            top = ast.parse(' '.join(text.splitlines()).strip(), mode='eval')
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise SlaError(str(getattr(error, 'msg', error))) from None
        whole = top.body
        if not (
            isinstance(whole, ast.BinOp)
            and isinstance(whole.left, ast.List)
            and isinstance(whole.op, ast.RShift)
        ):
            raise SlaError(f'it should look like {_FORM}')
        self._selectors = [_Expression(each) for each in whole.left.elts]
        self._condition = _Expression(whole.right)
        if not _is_a_question(whole.right):
            raise SlaError(f'its condition compares nothing, unlike {_FORM}')
        self.rule = self._condition.text
        self.needs_ratio = any(
            name.startswith('ratio.') for name in self._condition.names
        )

    def check_names(
        self, labels: Collection[str], figures: Collection[str]
    ) -> None:
        """Selectors know the labels, and the condition the figures too."""
        for part in (*self._selectors, self._condition):
            known = {*labels, *(figures if part is self._condition else ())}
            for name in (name for name in part.names if name not in known):
                if name in figures:
                    raise SlaError(f'{name} belongs after >>')
                hint = document.suggest(name, known)
                raise SlaError(f'this test has no {name}: {hint}')

    def selects(self, record: Record) -> bool:
        if self.needs_ratio and not record['baseline']:
            return False
        return any(each.holds(record) for each in self._selectors)

    def holds(self, record: Record) -> bool:
        return self._condition.holds(record)

    def judge(
        self,
        record: Record,
        subject: str,
        units: Mapping[str, str] | None = None,
    ) -> model.Check | None:
        """Return the verdict, or None for a record that it does not select.

        :param units: of the record's stats, by names such as ``bandwidth``.
        """
        try:
            if not self.selects(record):
                return None
            passed = self.holds(record)
        except SlaError as error:
            return model.Check(subject, self.rule, False, str(error))
        node, figures = self._condition.node, self.figures(record)
        return model.Check(
            subject,
            self.rule,
            passed,
            sla_wording.detail(node, figures),
            sla_wording.summary(node, figures, units or {}),
            is_too_noisy=not passed and self._might_hold(record),
        )

    def _might_hold(self, record: Record) -> bool:
        """Whether it would, had the intervals shrunk to some point in them."""
        ends = ('low', 'avg', 'high')
        ratios = {
            name.rpartition('.')[0]
            for name in self._condition.names
            if name.startswith('ratio.')
        }
        for points in itertools.product(ends, repeat=len(ratios)):
            shrunk = {
                f'{ratio}.{end}': record[f'{ratio}.{point}']
                for ratio, point in zip(ratios, points, strict=True)
                for end in ends
            }
            with contextlib.suppress(SlaError):
                if self.holds({**record, **shrunk}):
                    return True
        return False

    def rehearse(self, record: Record) -> None:
        """Work out every part, even one that "and" or "or" would skip."""
        for whole in (*self._selectors, self._condition):
            for part in whole.operands():
                part.holds(record)

    def figures(self, record: Record) -> dict[str, Any]:
        """Return the values on which the condition rests."""
        return {name: record.get(name) for name in self._condition.names}


class _Expression:
    def __init__(self, node: ast.expr) -> None:
        for each in ast.walk(node):
            if not isinstance(each, _NODES):
                what = ast.unparse(each) or type(each).__name__
                raise SlaError(f'{what} is not allowed in it')
        try:
            self.text = ast.unparse(node)
            self.node: ast.expr = _Dotted().visit(node)
        except RecursionError:
            raise SlaError('it is nested too deeply') from None
        self.names = list(dict.fromkeys(_names(self.node)))

    def operands(self) -> Iterator['_Expression']:
        yield self
        for each in ast.walk(self.node):
            if isinstance(each, ast.BoolOp):
                yield from map(_Expression, each.values)

    def holds(self, record: Record) -> bool:
        if missing := [name for name in self.names if name not in record]:
            raise SlaError(f'{missing[0]} was not measured')
        evaluator = simpleeval.SimpleEval(_OPERATORS, {}, record)
        try:
            return bool(evaluator.eval(self.text, self.node))
        except (
            simpleeval.InvalidExpression,
            ArithmeticError,
            RecursionError,
            TypeError,
            ValueError,
            regex.error,
        ) as error:
            raise SlaError(f'{self.text}: {error}') from error


class _Dotted(ast.NodeTransformer):
    """Makes ``a.b`` one name, so that no attribute is ever looked up."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.Name:
        return ast.Name(ast.unparse(node), ast.Load())


def _names(node: ast.AST) -> Iterator[str]:
    return (each.id for each in ast.walk(node) if isinstance(each, ast.Name))


def _is_a_question(node: ast.expr) -> bool:
    if isinstance(node, ast.BoolOp):
        return all(map(_is_a_question, node.values))
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not) and _is_a_question(node.operand)
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.BitAnd)
    return isinstance(node, ast.Compare)
