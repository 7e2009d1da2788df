# SPDX-License-Identifier: Apache-2.0
"""The records that SLAs judge: their labels, and their figures."""

from collections.abc import Iterator
from collections.abc import Mapping
import dataclasses
import math
import statistics
from typing import Any

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.scenario import sla
from os_vif_internalport.bench.traffic import flows

#: What a shell test printed.
PRINTED = ('stdout', 'stderr')

_PERCENTILES = {'p50': 50, 'p90': 90, 'p99': 99}
_MODEL_CLOCK = (
    'The SLAs on absolute figures were judged on the instruction clock, where '
    'one CPU of 125 million instructions a second runs every host and guest. '
    'Limits meant for real hardware cannot hold there: use ratios.'
)

# By agent, cell and baseline.
_Ratios = Mapping[tuple[str, model.Cell, str], model.Ratio]


def judge(
    plan: study.Study, seen: summary.Runs, result: model.Result
) -> model.Result:
    """Give a summary the verdicts of the study's SLAs."""
    lost = {check.subject: check for check in result.checks}
    ratios = _ratios(plan, seen, result)
    checks = []
    for step, runs in summary.by_step(plan, seen):
        own = [*_checks(plan, step, runs, ratios)] if step.test.slas else []
        checks += own
        # An SLA that allows for loss has the last word on it.
        if any('stats.ping_loss.' in c.rule for c in own):
            lost.pop(str(step), None)
    notes = result.notes
    if (result.host and result.host.clock == 'instruction') and any(
        not check.passed and 'stats.' in check.rule for check in checks
    ):
        notes = (_MODEL_CLOCK, *notes)
    every = (*lost.values(), *checks)
    return dataclasses.replace(result, checks=every, notes=notes)


def figure_names(test: study.Test) -> list[str]:
    names = [*PRINTED] if test.executor == 'shell' else []
    for stat in test.stats:
        parts = _PERCENTILES if stat in flows.ROUND_TRIPS else ()
        names += [f'stats.{stat}.{x}' for x in ('min', 'avg', 'max', *parts)]
    return names + [n for flow in test.flows for n in _ratio_names(flow.stat)]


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
        'ip_version': case.ip_version,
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


def _ratios(
    plan: study.Study, seen: summary.Runs, result: model.Result
) -> _Ratios:
    found = {('', r.cell, r.baseline.case): r for r in result.ratios}
    has_slas = any(test.slas for test in plan.tests)
    for index in range(max(plan.levels) * has_slas):
        # A pair is compared with the same pair of the baseline.
        alone = [
            dataclasses.replace(run, pairs=run.pairs[index : index + 1])
            for run in seen
            if index < len(run.pairs)
        ]
        for r in summary.ratios(plan, summary.series(plan, alone)):
            found[f'pair {index + 1}', r.cell, r.baseline.case] = r
    return found


def _checks(
    plan: study.Study, step: study.Step, runs: summary.Runs, ratios: _Ratios
) -> Iterator[model.Check]:
    units = dict.fromkeys(flows.ROUND_TRIPS, 'ms')
    for flow in step.test.flows:
        units[flow.stat.removesuffix('_received')] = flow.measure.unit
        units |= {stat: each.unit for stat, each in flow.measures.items()}
    found = []
    for index, record in enumerate(labels(plan, step)):
        # The last record is about all the pairs.
        chosen = slice(index, index + 1) if record['agent'] else slice(None)
        pairs = [pair for run in runs for pair in run.pairs[chosen]]
        for stat in step.test.stats:
            record.update(_stats(stat, [pair[stat] for pair in pairs]))
        for flow in step.test.flows:
            key = record['agent'], step.cell(flow.measure), record['baseline']
            if ratio := ratios.get(key):
                ends = ratio.low, ratio.value, ratio.high
                record.update(zip(_ratio_names(flow.stat), ends))
        texts = dict.fromkeys(p[step.test.stats[0]].printed for p in pairs)
        found.append([record | dict(zip(PRINTED, each)) for each in texts])
    for demand in map(sla.Sla, step.test.slas):
        for variants in found:
            # What a shell test printed must pass in every round.
            each = (
                demand.judge(r, _subject(plan, r), units) for r in variants
            )
            yield from sorted(filter(None, each), key=lambda c: c.passed)[:1]


def _stats(
    stat: str, figures: list[flows.Figure]
) -> Iterator[tuple[str, float]]:
    values = [figure.value for figure in figures]
    singles = sorted(ms for figure in figures for ms in figure.singles)
    # What TCP received has the sender's intervals, only to be drawn.
    traced = [] if stat.endswith('_received') else figures
    steps = [point.value for each in traced for point in each.trace]
    yield f'stats.{stat}.min', min(singles or steps or values)
    yield f'stats.{stat}.avg', statistics.fmean(values)
    yield f'stats.{stat}.max', max(singles or steps or values)
    for name, percent in _PERCENTILES.items() if singles else ():
        rank = math.ceil(percent * len(singles) / 100)
        yield f'stats.{stat}.{name}', singles[rank - 1]
