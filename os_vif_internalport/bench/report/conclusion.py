# SPDX-License-Identifier: Apache-2.0
"""What a result comes to, in the few sentences that open a report."""

import collections
from collections.abc import Iterator
from collections.abc import Sequence

from os_vif_internalport.bench.report import bars
from os_vif_internalport.bench.report import firewalls
from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.results import model

_MAX_LINES = 2
_MAX_SETTINGS = 6
#: Pairs are uneven if one's figure is this many times another's.
_UNEVEN = 2


def verdict(result: model.Result) -> str:
    parts = []
    if result.partial:
        parts.append('Partial: the run stopped before it had finished.')
    if result.checks:
        parts.append(_of_checks(result.checks))
    if comparison := result.comparison:
        found = sum(change.is_regression for change in comparison.changes)
        percent = comparison.threshold * 100
        parts.append(
            f'FAILED: {notation.count(found, "regression")}.'
            if found
            else f'No clear regression of more than {percent:g}%.'
        )
    if _is_undecided(result):
        parts.append('Too noisy to tell: add rounds.')
    if result.has_failed and all(check.passed for check in result.checks):
        # A regression comes before the SLAs that it did not break.
        parts.reverse()
    return ' '.join(parts) or 'Measured, with no SLA to judge by.'


def tone(result: model.Result) -> str:
    """Return "good", "bad", "unsure" or "plain": the verdict's colour."""
    changes = result.comparison.changes if result.comparison else ()
    if (
        result.partial
        or any(change.is_regression for change in changes)
        or any(not (c.passed or c.is_too_noisy) for c in result.checks)
    ):
        return 'bad'
    if result.has_failed or _is_undecided(result):
        return 'unsure'
    is_real = result.conditions.get('datapath') != 'userspace'
    return 'good' if is_real and (result.checks or changes) else 'plain'


def findings(result: model.Result) -> list[str]:
    failed = [check for check in result.checks if not check.passed]
    failed.sort(key=lambda check: check.is_too_noisy)
    lines = _some(
        [
            f'{"Too noisy" if check.is_too_noisy else "Failed"} in '
            f'{check.subject}: {notation.found(check)}.'
            for check in failed
        ],
        'SLAs',
    )
    if result.comparison:
        return [*lines, *_of_comparison(result.comparison)]
    uneven = _some(list(_uneven_pairs(result)), 'Pairs')
    return [*lines, *firewalls.findings(result), *_of_ratios(result), *uneven]


def _some(lines: list[str], section: str) -> list[str]:
    if len(lines) <= _MAX_LINES + 1:
        return lines
    rest = len(lines) - _MAX_LINES
    return [*lines[:_MAX_LINES], f'And {rest} more, under {section}.']


def _of_checks(checks: Sequence[model.Check]) -> str:
    noisy = sum(check.is_too_noisy for check in checks)
    failed = sum(not check.passed for check in checks) - noisy
    total = notation.count(len(checks), 'SLA check')
    if failed:
        more = f' Too noisy to judge: {noisy} more.' * bool(noisy)
        return f'FAILED: {failed} of {total}.{more}'
    if noisy:
        return f'Too noisy to judge {noisy} of {total}: add rounds.'
    return f'Passed: {total}.'


def _is_undecided(result: model.Result) -> bool:
    """SLAs settle a run, but not a comparison of two."""
    return bool(result.comparison or not result.checks) and _is_too_noisy(
        result
    )


def _is_too_noisy(result: model.Result) -> bool:
    """Whether noise hides the answer, with no clear finding beside it."""
    found = [notation.change_of(ratio) for ratio in bars.main_ratios(result)]
    if result.comparison:
        found = [
            notation.change(change)
            for change in result.comparison.changes
            if change.is_regression
            or change.cell.measure not in model.SIDE_FIGURES
        ]
    return {change.outcome for change in found} - {'same'} == {'noisy'}


def _of_ratios(result: model.Result) -> Iterator[str]:
    ratios = {r: notation.change_of(r) for r in bars.main_ratios(result)}
    if ratios:
        total = notation.count(len(ratios), 'comparison')
        yield f'Of {total}: {_tally([c.outcome for c in ratios.values()])}.'
    worse = [ratio for ratio in ratios if ratios[ratio].outcome == 'worse']
    worse.sort(key=lambda ratio: min(ratio.value, 1 / ratio.value))
    yield from _some(
        [
            f'{ratios[ratio].text} in {notation.cell(ratio.cell)}, against '
            f'{ratio.baseline.case}.'
            for ratio in worse
        ],
        'Ratios',
    )


def _tally(outcomes: Sequence[str]) -> str:
    counts = collections.Counter(outcomes)
    order = dict.fromkeys(('better', 'worse', *outcomes))
    return ', '.join(
        f'{counts[name]} {notation.outcome(name)}'
        for name in order
        if counts[name]
    )


def _uneven_pairs(result: model.Result) -> Iterator[str]:
    for series in sorted(result.series, key=lambda s: -s.cell.concurrency):
        medians = [median for median, _, _ in notation.pairs(series)]
        if series.cell.measure in model.SIDE_FIGURES or not medians:
            continue
        if max(medians) > _UNEVEN * min(medians):
            high, low = (
                f'pair {medians.index(end) + 1} has {notation.figure(end)}'
                for end in (max(medians), min(medians))
            )
            yield (
                f'Uneven pairs in {notation.cell(series.cell)}: {high} '
                f'{series.cell.measure.unit}, and {low}.'
            )


def _of_comparison(comparison: model.Comparison) -> Iterator[str]:
    outcomes = [notation.change(each).outcome for each in comparison.changes]
    total = notation.count(len(outcomes), 'measurement')
    yield f'Of {total}: {_tally(outcomes)}.'
    names = [difference.name for difference in comparison.differences]
    shown = _MAX_SETTINGS
    more = f' and {len(names) - shown} more' * (len(names) > shown)
    if names:
        yield f'Settings that differ: {", ".join(names[:shown])}{more}.'
    else:
        yield 'No recorded setting differs.'
