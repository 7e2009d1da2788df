# SPDX-License-Identifier: Apache-2.0
"""What a result comes to, in the few sentences that open a report."""

import collections
from collections.abc import Iterator

from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.results import model

_MAX_LINES = 6


def verdict(result: model.Result) -> str:
    parts = []
    if result.partial:
        parts.append('Partial: the run stopped before it had finished.')
    if result.checks:
        failed = sum(not check.passed for check in result.checks)
        checks = notation.count(len(result.checks), 'SLA check')
        parts.append(
            f'FAILED: {failed} of {checks}.'
            if failed
            else f'Passed: {checks}.'
        )
    if comparison := result.comparison:
        found = sum(change.is_regression for change in comparison.changes)
        percent = comparison.threshold * 100
        parts.append(
            f'FAILED: {notation.count(found, "regression")}.'
            if found
            else f'No clear regression of more than {percent:g}%.'
        )
    return ' '.join(parts) or 'Measured, with no SLA to judge by.'


def findings(result: model.Result) -> list[str]:
    failed = [check for check in result.checks if not check.passed]
    lines = [
        f'Failed in {check.subject}: {check.rule} ({check.detail}).'
        for check in failed[:_MAX_LINES]
    ]
    if result.comparison:
        return [*lines, *_of_comparison(result.comparison)]
    return lines + _of_ratios(result)


def _of_ratios(result: model.Result) -> list[str]:
    # Each case against its first baseline.
    first: dict[model.Cell, model.Ratio] = {}
    for ratio in result.ratios:
        first.setdefault(ratio.cell, ratio)
    clear = [r for r in first.values() if not r.low <= 1 <= r.high]
    clear.sort(key=lambda ratio: min(ratio.value, 1 / ratio.value))
    lines = [_of_ratio(ratio) for ratio in clear[:_MAX_LINES]]
    if first:
        rest = f' The largest {_MAX_LINES}:' * (len(clear) > _MAX_LINES)
        total = notation.count(len(first), 'figure')
        lines.insert(
            0,
            f'{len(clear)} of {total} differ from their baseline by more '
            f'than the noise.{rest}',
        )
    return lines


def _of_ratio(ratio: model.Ratio) -> str:
    is_better = (ratio.value > 1) == ratio.cell.measure.higher_is_better
    return (
        f'{"Better" if is_better else "Worse"}: {notation.cell(ratio.cell)} '
        f'is {notation.interval(ratio.value, ratio.low, ratio.high)} times '
        f'that of {ratio.baseline.case}.'
    )


def _of_comparison(comparison: model.Comparison) -> Iterator[str]:
    counts = collections.Counter(c.outcome for c in comparison.changes)
    parts = [f'{counts[name]} {name}' for name in ('better', 'worse')]
    parts += [f'{counts["same"]} within the noise']
    parts += [
        f'{counts[n]} {n}'
        for n in ('lossy', 'failed', 'missing', 'new')
        if counts[n]
    ]
    yield f'{", ".join(parts)}.'
    names = [difference.name for difference in comparison.differences]
    more = f' and {len(names) - _MAX_LINES} more' * (len(names) > _MAX_LINES)
    if names:
        yield f'Settings that differ: {", ".join(names[:_MAX_LINES])}{more}.'
    else:
        yield 'No recorded setting differs.'
