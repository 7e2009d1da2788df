# SPDX-License-Identifier: Apache-2.0
"""An SLA's verdict in plain words, for a reader who has not seen the SLA."""

import ast
from collections.abc import Mapping
import reprlib
from typing import Any

_FIGURES = {
    'stats.min': 'the lowest {}',
    'stats.avg': 'the mean {}',
    'stats.max': 'the highest {}',
    'ratio.low': 'the low end of the ratio of {}',
    'ratio.avg': 'the ratio of {}',
    'ratio.high': 'the high end of the ratio of {}',
}
_STATS = {'ping_icmp': 'round trip', 'packets': 'rate of packets sent'}
_DEMANDS: dict[type[ast.cmpop], str] = {
    ast.Gt: 'above',
    ast.GtE: 'at least',
    ast.Lt: 'below',
    ast.LtE: 'at most',
    ast.Eq: 'exactly',
    ast.NotEq: 'other than',
}


def detail(condition: ast.expr, figures: Mapping[str, Any]) -> str:
    """Return the figures under the names that the SLA gives them."""
    return ', '.join(
        f'{name} is {_shown(value, condition)}'
        for name, value in figures.items()
    )


def summary(
    condition: ast.expr, figures: Mapping[str, Any], units: Mapping[str, str]
) -> str:
    found = []
    for name, value in figures.items():
        noun, unit = _meaning(name, units)
        found.append(f'{noun} is {_shown(value, condition)}{unit}')
    demand = f'the SLA is {ast.unparse(condition)}'
    if isinstance(condition, ast.Compare) and len(condition.ops) == 1:
        figure, [bound] = condition.left, condition.comparators
        if isinstance(figure, ast.Name) and isinstance(bound, ast.Constant):
            relation = _DEMANDS[type(condition.ops[0])]
            demand = f'it must be {relation} {_exactly(bound.value)}'
    return ', and '.join([*found, demand])


def _meaning(name: str, units: Mapping[str, str]) -> tuple[str, str]:
    kind, _, rest = name.partition('.')
    stat, _, part = rest.partition('.')
    if not part:
        return name, ''
    noun = _STATS.get(stat, stat.replace('_', ' '))
    unit = f' {units[stat]}' if kind == 'stats' and stat in units else ''
    pattern = _FIGURES.get(f'{kind}.{part}', f'the {part} of {{}}')
    return pattern.format(noun), unit


def _shown(value: Any, condition: ast.expr) -> str:
    """Round a figure, but never on to a bound that it does not meet."""
    if not isinstance(value, float):
        return reprlib.repr(value)
    bounds = {
        node.value
        for node in ast.walk(condition)
        if isinstance(node, ast.Constant)
    }
    least = max(3, len(f'{abs(value):.0f}'))
    roundings = (float(f'{value:.{n}g}') for n in range(least, 17))
    return _exactly(next((r for r in roundings if r not in bounds), value))


def _exactly(value: object) -> str:
    return f'{value:,.15g}' if type(value) in (int, float) else repr(value)
