# SPDX-License-Identifier: Apache-2.0
"""The records that SLAs judge: their labels, and their figures."""

from collections.abc import Iterator
from collections.abc import Mapping
import dataclasses
import statistics
from typing import Any

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.scenario import sla

_MODEL_CLOCK = (
    'The SLAs on absolute figures were judged on the instruction clock, where '
    'one CPU of 125 million instructions a second runs every host and guest. '
    'Limits meant for real hardware cannot hold there: use ratios.'
)


def judge(
    plan: study.Study, seen: summary.Runs, result: model.Result
) -> model.Result:
    """Give a summary the verdicts of the study's SLAs."""
    ratios = {(r.cell, r.baseline.case): r for r in result.ratios}
    checks = []
    for step, runs in summary.by_step(plan, seen):
        found = [*_records(plan, step, runs, ratios)] if step.test.slas else []
        for demand in map(sla.Sla, step.test.slas):
            verdicts = (demand.judge(r, _subject(plan, r)) for r in found)
            checks += [*filter(None, verdicts)]
    notes = result.notes
    if (result.host and result.host.clock == 'instruction') and any(
        not check.passed and 'stats.' in check.rule for check in checks
    ):
        notes = (_MODEL_CLOCK, *notes)
    every = (*result.checks, *checks)
    return dataclasses.replace(result, checks=every, notes=notes)


def figure_names(test: study.Test) -> list[str]:
    return [
        *(f'stats.{s}.{x}' for s in test.stats for x in ('min', 'avg', 'max')),
        *(name for flow in test.flows for name in _ratio_names(flow.stat)),
    ]


def labels(plan: study.Study, step: study.Step) -> Iterator[dict[str, Any]]:
    """Yield a record for each pair that runs, then one for all of them."""
    case, test, level = step
    common = {
        'scenario': plan.title,
        'test': test.title,
        'executor': test.executor,
        'concurrency': level,
        'status': 'ok',
        'case': case.name,
        'baseline': next(iter(case.baselines), ''),
        'link': case.link,
        'firewall': case.firewall,
        'segmentation': case.segmentation,
        'underlay': case.underlay,
        'mtu': case.mtu,
        'offloads': case.offloads,
        'neighbours': case.neighbours.count,
        'rules': case.rules,
    }
    for number, placement in enumerate(plan.placements[:level], 1):
        agent = f'pair {number}'
        yield common | {
            'type': 'agent',
            'agent': agent,
            'node': placement.client,
        }
    yield common | {'type': 'concurrency', 'agent': '', 'node': ''}


def _ratio_names(stat: str) -> list[str]:
    """A ratio is always of what was received."""
    name = stat.removesuffix('_received')
    return [f'ratio.{name}.{each}' for each in ('low', 'avg', 'high')]


def _subject(plan: study.Study, record: sla.Record) -> str:
    words = f'{record["test"]}: {record["case"]}'
    if len(plan.placements) == 1 and record['agent']:
        return words
    return f'{words}, {record["agent"] or "all"} of {record["concurrency"]}'


def _records(
    plan: study.Study,
    step: study.Step,
    runs: summary.Runs,
    ratios: Mapping[tuple[model.Cell, str], model.Ratio],
) -> Iterator[sla.Record]:
    for index, record in enumerate(labels(plan, step)):
        # The last record is about all the pairs.
        chosen = slice(index, index + 1) if record['agent'] else slice(None)
        for stat in step.test.stats:
            figures = [p[stat] for run in runs for p in run.pairs[chosen]]
            values = [figure.value for figure in figures]
            # What TCP received has the sender's intervals, only to be drawn.
            traced = [] if stat.endswith('_received') else figures
            steps = [point.value for each in traced for point in each.trace]
            steps += [ms for figure in figures for ms in figure.singles]
            record[f'stats.{stat}.min'] = min(steps or values)
            record[f'stats.{stat}.avg'] = statistics.fmean(values)
            record[f'stats.{stat}.max'] = max(steps or values)
        for flow in step.test.flows:
            if r := ratios.get((step.cell(flow.measure), record['baseline'])):
                ends = r.low, r.value, r.high
                record.update(zip(_ratio_names(flow.stat), ends, strict=True))
        yield record
