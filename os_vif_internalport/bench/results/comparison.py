# SPDX-License-Identifier: Apache-2.0
"""What changed between two results, beyond their noise."""

from collections.abc import Iterator
from collections.abc import Mapping
import dataclasses
import math
import statistics as stdlib
import warnings

from scipy import stats

from os_vif_internalport.bench.results import imported
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics

THRESHOLD = 0.05
#: Percentage points of pings that may be lost beyond those lost before.
IDLE_LOSS = 1
#: The same beside a load, which a faster sender makes heavier.
LOADED_LOSS = 10

_Figures = Mapping[model.Cell, list[float]]


class IncomparableError(Exception):
    """The two results do not measure the same thing."""


def compare(
    old: model.Result,
    new: model.Result,
    names: tuple[str, str] = ('old', 'new'),
    threshold: float = THRESHOLD,
    *,
    allows_other_setting: bool = False,
) -> model.Result:
    for name, result in zip(names, (old, new), strict=True):
        if result.comparison:
            raise IncomparableError(f'{name} is itself a comparison')
    if not old.series:
        raise IncomparableError(f'{names[0]} holds no measurement')
    if not allows_other_setting:
        _require_same_setting(old, new)
    try:
        old, new, pairings = imported.aligned(old, new)
    except imported.AmbiguousError as error:
        raise IncomparableError(str(error)) from error
    before, after = _by_cell(old), _by_cell(new)
    # A ping that records no loss is taken to have had none.
    for figures, other in ((before, after), (after, before)):
        pings = [cell for cell in figures if cell.measure == model.PING]
        for loss in other.keys() & map(_loss_of, pings):
            figures.setdefault(loss, [0])
    # Each comparison is one more chance to be misled, so they share the 5%
    # by which a single interval may miss (Bonferroni's correction).
    judged = sum(
        cell.measure not in (model.FAILURES, *model.SIDE_FIGURES)
        for cell in before.keys() & after.keys()
    )
    miss = (1 - statistics.CONFIDENCE) / max(judged, 1)
    margins = dict(_margins(before, after, miss))
    found = {
        c: _change(c, before.get(c), after.get(c), margins.get(c), threshold)
        for c in before | after
    }
    changes = tuple((found | dict(_with_loss(found, new.command))).values())
    return model.Result(
        command='compare',
        title=f'{names[1]} against {names[0]}',
        series=(),
        checks=tuple(_checks(old, new, names[1])),
        notes=(
            *pairings,
            *_notes(old, new, names),
            *_caveats(changes, threshold),
        ),
        settings=tuple(
            model.Setting(*fact)
            for fact in sorted(old.conditions.items() & new.conditions.items())
        ),
        comparison=model.Comparison(
            *names,
            threshold,
            statistics.CONFIDENCE,
            changes,
            tuple(_differences(old, new)),
        ),
    )


def _require_same_setting(old: model.Result, new: model.Result) -> None:
    for fact in ('clock', 'datapath'):
        first, second = old.conditions.get(fact), new.conditions.get(fact)
        if first and second and first != second:
            raise IncomparableError(
                f'the {fact} is {first} in one result and {second} in the '
                'other, so their figures differ for that reason alone. To '
                'compare them anyway, add --force'
            )


def _by_cell(result: model.Result) -> dict[model.Cell, list[float]]:
    return {
        series.cell: [sample.value for sample in series.samples]
        for series in result.series
    }


def _loss_of(ping: model.Cell) -> model.Cell:
    return dataclasses.replace(ping, measure=model.PING_LOSS)


def _with_loss(
    changes: Mapping[model.Cell, model.Change], command: str
) -> Iterator[tuple[model.Cell, model.Change]]:
    """Judge pings again: the mean of those answered can hide the lost."""
    # Only in a scenario do the measures of one path run at once.
    loaded = {
        (cell.case, cell.path, cell.concurrency)
        for cell in changes
        if command == 'run'
        and cell.measure not in (model.PING, model.PING_LOSS)
    }
    for cell, ping in changes.items():
        loss = cell.measure == model.PING and changes.get(_loss_of(cell))
        if not loss or loss.old is None or loss.new is None:
            continue
        is_loaded = (cell.case, cell.path, cell.concurrency) in loaded
        rise = loss.new - loss.old
        has_risen = rise > (LOADED_LOSS if is_loaded else IDLE_LOSS)
        # Where none was ever lost, erratic loss is no noise.
        if has_risen and (loss.outcome == 'worse' or not loss.old):
            yield (
                loss.cell,
                dataclasses.replace(loss, outcome='worse', is_regression=True),
            )
        if (has_risen and ping.outcome == 'better') or (
            rise < -LOADED_LOSS and ping.outcome == 'worse'
        ):
            yield (
                cell,
                dataclasses.replace(
                    ping, outcome='lossy', is_regression=False
                ),
            )


def _change(
    cell: model.Cell,
    old: list[float] | None,
    new: list[float] | None,
    margin: float | None,
    threshold: float,
) -> model.Change:
    if not (old and new):
        means = (stdlib.fmean(each) if each else None for each in (old, new))
        return model.Change(cell, 'missing' if old else 'new', not new, *means)
    before, after = stdlib.fmean(old), stdlib.fmean(new)
    if cell.measure == model.FAILURES:
        outcome = 'failed' if after else 'better' if before else 'same'
        return model.Change(cell, outcome, bool(after), before, after)

    ratio = low = high = None
    if all(old + new):
        before, after = map(stdlib.geometric_mean, (old, new))
        ratio = after / before
        if margin is not None:
            # Two wild rounds can give a bound that no float holds.
            factor = math.exp(min(margin, 100))
            low, high = ratio / factor, ratio * factor
        is_clear = margin is not None and abs(math.log(ratio)) > margin
    else:
        is_clear = margin is not None and abs(after - before) > margin

    is_large = abs(after - before) > threshold * before
    is_worse = (after < before) == cell.measure.higher_is_better
    # One sample on each side shows no noise, so the threshold alone decides.
    if not (is_large if margin is None else is_clear):
        outcome = 'same'
    else:
        outcome = 'worse' if is_worse else 'better'
    is_judged = cell.measure not in model.SIDE_FIGURES
    is_regression = outcome == 'worse' and is_large and is_judged
    return model.Change(
        cell, outcome, is_regression, before, after, ratio, low, high
    )


def _margins(
    before: _Figures, after: _Figures, miss: float
) -> Iterator[tuple[model.Cell, float]]:
    """Yield half the width of Welch's interval for each change in mean."""
    # SciPy takes a millisecond a call, so cells of one size go together.
    sizes: dict[tuple[int, int], dict[model.Cell, list[float]]] = {}
    for cell in before.keys() & after.keys():
        both = before[cell] + after[cell]
        if len(both) > 2:
            # Zero has no logarithm, so the difference is judged instead.
            row = list(map(math.log, both)) if all(both) else both
            sizes.setdefault((len(before[cell]), len(both)), {})[cell] = row
    for (old, both_), rows in sizes.items():
        # It warns of samples that are all the same, as a loss of 0 is.
        with warnings.catch_warnings(action='ignore'):
            low, high = stats.ttest_ind(
                [row[:old] for row in rows.values()],
                [row[old:] for row in rows.values()],
                axis=1,
                # A lone sample is taken to be as noisy as the other side.
                equal_var=1 in (old, both_ - old),
            ).confidence_interval(1 - miss)
        yield from zip(rows, ((high - low) / 2).tolist(), strict=True)


def _checks(
    old: model.Result, new: model.Result, name: str
) -> Iterator[model.Check]:
    """An SLA that failed before too is no news."""
    if new.partial:
        yield model.Check(name, 'the run finishes', False, 'it is partial')
    known = _failed(old) & _failed(new)
    yield from (c for c in new.checks if (c.subject, c.rule) not in known)


def _failed(result: model.Result) -> set[tuple[str, str]]:
    return {(c.subject, c.rule) for c in result.checks if not c.passed}


def _notes(
    old: model.Result, new: model.Result, names: tuple[str, str]
) -> Iterator[str]:
    for name, result in zip(names, (old, new), strict=True):
        if result.partial:
            yield f'{name} is partial: its run stopped before it had finished.'
        if not (result.settings or result.host):
            yield f'{name} records no settings.'
    if known := _failed(old) & _failed(new):
        yield f'SLA checks left out, as they failed in both: {len(known)}.'


def _caveats(
    changes: tuple[model.Change, ...], threshold: float
) -> Iterator[str]:
    unclear = sum(
        (change.ratio - 1)
        * (-1 if change.cell.measure.higher_is_better else 1)
        > threshold
        for change in changes
        if change.outcome == 'same'
        and change.ratio
        and change.cell.measure not in model.SIDE_FIGURES
    )
    if unclear:
        yield (
            f'Measurements that look more than {threshold * 100:g}% worse, '
            f'but are too noisy to judge: {unclear}. More rounds would tell.'
        )
    if any(change.ratio and not change.low for change in changes):
        yield (
            'A figure without an interval has one sample on each side. Its '
            'noise is unknown, so the threshold alone decides.'
        )


def _differences(
    old: model.Result, new: model.Result
) -> Iterator[model.Difference]:
    shared = {c.name for c in old.cases} & {c.name for c in new.cases}
    before, after = _settings(old, shared), _settings(new, shared)
    for name in sorted(before.keys() | after.keys()):
        if not model.is_same_value(before.get(name), after.get(name)):
            yield model.Difference(name, before.get(name), after.get(name))


def _settings(result: model.Result, cases: set[str]) -> dict[str, str]:
    found = {setting.name: setting.value for setting in result.settings}
    # A case's name leaves out the axes that its matrix does not vary.
    found |= {
        f'case.{case.name}.{setting.name}': setting.value
        for case in result.cases
        if case.name in cases
        for setting in case.settings
    }
    if method := result.method:
        found |= {
            'rounds': str(method.rounds),
            'seconds': f'{method.seconds:g}',
        }
    if host := result.host:
        for name in (
            'kernel',
            'ovs',
            'datapath',
            'clock',
            'mtu_bytes',
            'cpus',
        ):
            found[name] = str(getattr(host, name))
        for each in host.offloads:
            # A device is named after its port, which is new in every run.
            case, _, device = each.device.rpartition('/')
            name = '.'.join(filter(None, (case, device[:3], each.feature)))
            found[f'offload.{name}'] = 'on' if each.enabled else 'off'
    return found
