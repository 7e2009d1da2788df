# SPDX-License-Identifier: Apache-2.0
"""Turns a study's observations, however few, into series and ratios."""

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import dataclasses
import statistics as stdlib

from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics

#: The most that an idle ping may lose, for its round trip to mean anything.
MAX_PING_LOSS_PERCENT = 5

Runs = Sequence[rounds.Observation]


def summarise(
    plan: study.Study, seen: Runs, host: model.HostFacts | None
) -> model.Result:
    found = series(plan, seen)
    seconds = max(test.seconds for test in plan.tests)
    return model.Result(
        command=plan.command,
        title=plan.title,
        description=plan.description,
        partial=len(seen) < plan.measurements,
        method=model.Method(plan.rounds, seconds, plan.seed),
        host=host,
        series=tuple(found.values()),
        ratios=tuple(ratios(plan, found)),
        checks=tuple(c for each in by_step(plan, seen) for c in _lost(*each)),
        cases=tuple(
            model.Case(c.name, c.settings) for c in plan.cases if c.settings
        ),
        notes=plan.notes,
    )


def by_step(plan: study.Study, seen: Runs) -> list[tuple[study.Step, Runs]]:
    runs: dict[int, list[rounds.Observation]] = {}
    for each in seen:
        runs.setdefault(each.step, []).append(each)
    return [(plan.steps[index], runs[index]) for index in sorted(runs)]


def series(plan: study.Study, seen: Runs) -> dict[model.Cell, model.Series]:
    found = {}
    for step, runs in by_step(plan, seen):
        for flow in step.test.flows:
            stats = (flow.stat, *flow.sides)
            pairs = [pair for run in runs for pair in run.pairs]
            singles = (ms for p in pairs for s in stats for ms in p[s].singles)
            spread = statistics.distribution(singles)
            for stat, measure in flow.measures.items():
                cell = step.cell(measure)
                found[cell] = model.Series(
                    cell,
                    tuple(_sample(run, stat, measure) for run in runs),
                    distribution=spread if stat == flow.stat else (),
                )
    return found


def ratios(
    plan: study.Study, found: dict[model.Cell, model.Series]
) -> Iterator[model.Ratio]:
    baselines = {case.name: case.baselines for case in plan.cases}
    for cell, own in found.items():
        is_side = cell.measure in model.SIDE_FIGURES
        for name in () if is_side else baselines[cell.case]:
            if baseline := found.get(dataclasses.replace(cell, case=name)):
                # A run that was cut short may have too few rounds.
                with contextlib.suppress(statistics.NoRatioError):
                    yield statistics.ratio(own, baseline)


def _sample(
    run: rounds.Observation, stat: str, measure: model.Measure
) -> model.Sample:
    # The rates of pairs that run at once add up, and their times do not.
    is_rate = measure.higher_is_better or measure == model.RETRANSMITS
    combine = sum if is_rate else stdlib.fmean
    figures = [pair[stat] for pair in run.pairs]
    trace = tuple(
        model.Point(points[0].time_s, combine([p.value for p in points]))
        for points in zip(*(each.trace for each in figures), strict=False)
    )
    values = tuple(figure.value for figure in figures)
    each = values if len(values) > 1 else ()
    return model.Sample(run.round, combine(values), trace, each)


def _lost(step: study.Step, runs: Runs) -> Iterator[model.Check]:
    """Fail an idle ping that loses much: its mean is of the answered alone."""
    if len(step.test.flows) > 1 or 'ping_loss' not in step.test.stats:
        return
    percent = max(
        stdlib.fmean(pair['ping_loss'].value for pair in own)
        for own in zip(*(run.pairs for run in runs))
    )
    if percent > MAX_PING_LOSS_PERCENT:
        rule = f'an idle ping loses at most {MAX_PING_LOSS_PERCENT}%'
        found = f'{percent:.3g}% of the pings were lost'
        yield model.Check(
            str(step), rule, False, f'{step}: {found}', f'{found}, and {rule}'
        )
