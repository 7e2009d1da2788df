# SPDX-License-Identifier: Apache-2.0
"""Turns a study's observations, however few, into series, ratios and SLAs."""

from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
import itertools
import statistics as stdlib
from typing import Any

from os_vif_internalport.bench.measure import play
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics
from os_vif_internalport.bench.scenario import matrix
from os_vif_internalport.bench.scenario import records
from os_vif_internalport.bench.scenario import sla
from os_vif_internalport.bench.traffic import flows

_MODEL_CLOCK = (
    'The SLAs on absolute figures were judged on the instruction clock, where '
    'one CPU of 125 million instructions a second runs every host and guest. '
    'Limits meant for real hardware cannot hold there: use ratios.'
)


def summarise(
    plan: study.Study,
    seen: Sequence[play.Observation],
    seed: int,
    axes: Sequence[str],
    host: model.HostFacts | None,
) -> model.Result:
    runs: dict[tuple[str, str, int], list[play.Observation]] = {}
    for each in seen:
        runs.setdefault((each.case, each.test, len(each.pairs)), []).append(
            each
        )
    groups = [
        _Group(case, test, level, runs[case.name, test.title, level])
        for test, level, case in itertools.product(
            plan.tests, plan.levels, plan.cases
        )
        if (case.name, test.title, level) in runs
    ]
    series = {each.cell: each for group in groups for each in group.series()}
    ratios = {
        (ratio.cell, ratio.baseline.case): ratio
        for group in groups
        for ratio in group.ratios(series)
    }
    checks = [c for group in groups for c in group.checks(plan, ratios)]
    notes = list(plan.notes)
    if (host and host.clock == 'instruction') and any(
        not check.passed and 'stats.' in check.rule for check in checks
    ):
        notes.insert(0, _MODEL_CLOCK)
    return model.Result(
        command='run',
        title=plan.title,
        description=plan.description,
        partial=len(seen) < plan.measurements,
        method=play.method(plan, seed),
        host=host,
        series=tuple(series.values()),
        ratios=tuple(ratios.values()),
        cases=tuple(matrix.describe(case, axes) for case in plan.cases),
        checks=tuple(checks),
        notes=tuple(notes),
    )


@dataclasses.dataclass(frozen=True)
class _Group:
    """The rounds of one test in one case, with so many pairs at once."""

    case: study.Case
    test: study.Test
    level: int
    runs: Sequence[play.Observation]

    def series(self) -> Iterator[model.Series]:
        for stat in records.stats(self.test):
            if stat in records.MEASURES:
                samples = tuple(_sample(run, stat) for run in self.runs)
                yield model.Series(self._cell(stat), samples)

    def ratios(
        self, series: Mapping[model.Cell, model.Series]
    ) -> Iterator[model.Ratio]:
        for stat, name in itertools.product(
            self._headlines, self.case.baselines
        ):
            cell = self._cell(stat)
            if baseline := series.get(dataclasses.replace(cell, case=name)):
                # A run that was cut short may have too few rounds.
                with contextlib.suppress(statistics.NoRatioError):
                    yield statistics.ratio(series[cell], baseline)

    def checks(
        self,
        plan: study.Study,
        ratios: Mapping[tuple[model.Cell, str], model.Ratio],
    ) -> Iterator[model.Check]:
        found = list(self._records(plan, ratios)) if self.test.slas else []
        for demand in map(sla.Sla, self.test.slas):
            for record in found:
                try:
                    if not demand.selects(record):
                        continue
                    passed = demand.holds(record)
                    detail = ', '.join(
                        f'{name} is {_shown(value)}'
                        for name, value in demand.figures(record).items()
                    )
                except sla.SlaError as error:
                    passed, detail = False, str(error)
                subject = self._subject(plan, record)
                yield model.Check(subject, demand.rule, passed, detail)

    @property
    def _headlines(self) -> list[str]:
        return [s for s in records.stats(self.test) if s in records.HEADLINES]

    def _cell(self, stat: str) -> model.Cell:
        measure = records.MEASURES[stat]
        return model.Cell(self.case.name, self.test.title, measure, self.level)

    def _subject(self, plan: study.Study, record: sla.Record) -> str:
        words = f'{self.test.title}: {self.case.name}'
        if len(plan.placements) == 1 and record['agent']:
            return words
        return f'{words}, {record["agent"] or "all"} of {self.level}'

    def _records(
        self,
        plan: study.Study,
        ratios: Mapping[tuple[model.Cell, str], model.Ratio],
    ) -> Iterator[sla.Record]:
        labels = records.labels(plan, self.case, self.test, self.level)
        for index, record in enumerate(labels):
            # The last record is about all the pairs.
            chosen = (
                slice(index, index + 1) if record['agent'] else slice(None)
            )
            pairs = [pair for run in self.runs for pair in run.pairs[chosen]]
            for stat in records.stats(self.test):
                record |= _stats(stat, [_pick(pair, stat) for pair in pairs])
            for stat in self._headlines:
                if ratio := ratios.get((self._cell(stat), record['baseline'])):
                    name = records.ratio_name(stat)
                    record[f'{name}.avg'] = ratio.value
                    record[f'{name}.low'] = ratio.low
                    record[f'{name}.high'] = ratio.high
            yield record


def _pick(pair: Sequence[flows.Figure], stat: str) -> flows.Figure:
    return next(figure for figure in pair if figure.stat == stat)


def _stats(stat: str, figures: Sequence[flows.Figure]) -> dict[str, float]:
    values = [figure.value for figure in figures]
    steps = [point.value for figure in figures for point in figure.trace]
    steps += [each for figure in figures for each in figure.extremes]
    return {
        f'stats.{stat}.min': min(steps or values),
        f'stats.{stat}.avg': stdlib.fmean(values),
        f'stats.{stat}.max': max(steps or values),
    }


def _sample(run: play.Observation, stat: str) -> model.Sample:
    combine = stdlib.fmean if stat in records.AVERAGED else sum
    # Only the client has intervals. In TCP, what it sends also arrives.
    is_tcp = records.MEASURES[stat].unit == 'Mbit/s'
    traced = stat.removesuffix('_received') if is_tcp else stat
    trace = tuple(
        model.Point(points[0].time_s, combine([p.value for p in points]))
        for points in zip(
            *(_pick(pair, traced).trace for pair in run.pairs), strict=False
        )
    )
    value = combine([_pick(pair, stat).value for pair in run.pairs])
    return model.Sample(run.round, value, trace)


def _shown(value: Any) -> str:
    return f'{value:.6g}' if isinstance(value, float) else repr(value)
