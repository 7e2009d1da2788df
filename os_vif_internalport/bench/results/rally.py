# SPDX-License-Identifier: Apache-2.0
"""Reads ``rally task report --json``.

Iterations that run side by side are not independent, so each run of a
workload gives one round: its percentiles and its failure rate.
"""

import collections
from collections.abc import Iterator
from collections.abc import Sequence
import datetime
import json
import math
import statistics
from typing import Any

from os_vif_internalport.bench.results import model

TOOL = 'rally'

_PERCENTILES = {
    percent: model.Measure(f'p{percent}', 's', higher_is_better=False)
    for percent in (50, 95, 99)
}
_WHOLE = 'total'


class ReportError(Exception):
    """A report is damaged, or holds no workload."""


def recognises(text: str) -> bool:
    return '"rally_version"' in text


class Reports:
    """Later reports add rounds to the workloads of earlier ones."""

    def __init__(self) -> None:
        self.is_partial = False
        self.starts: list[datetime.datetime] = []
        self.checks: list[model.Check] = []
        self.settings: dict[str, str] = {}
        self._rounds = collections.Counter[tuple[str, int]]()
        self._seen: set[str] = set()
        self._samples: dict[model.Cell, list[model.Sample]] = {}
        self._files: dict[model.Cell, str] = {}
        self._arguments: dict[str, list[str]] = {}

    @property
    def series(self) -> list[model.Series]:
        return [
            model.Series(
                cell, tuple(samples), model.Source(self._files[cell], TOOL)
            )
            for cell, samples in self._samples.items()
        ]

    def add(self, name: str, text: str) -> None:
        try:
            report = json.loads(text)
            self.settings['version.rally'] = str(
                report['info']['rally_version']
            )
            count = 0
            for task in report['tasks']:
                self.is_partial |= task['status'] != 'finished'
                start = datetime.datetime.fromisoformat(task['created_at'])
                self.starts.append(start.replace(tzinfo=datetime.UTC))
                for subtask in task['subtasks']:
                    for workload in subtask['workloads']:
                        self._add(name, str(subtask['title']), workload)
                        count += 1
        except KeyError as error:
            raise ReportError(f'damaged: {error} is missing') from error
        except (
            AttributeError,
            OverflowError,
            RecursionError,
            TypeError,
            ValueError,
        ) as error:
            raise ReportError(f'cut off or damaged: {error}') from error
        if not count:
            raise ReportError('the report holds no workload')

    def _add(self, file: str, title: str, workload: Any) -> None:
        if workload['uuid'] in self._seen:
            raise ReportError('it repeats a run, which would hide the noise')
        self._seen.add(workload['uuid'])
        [(kind, runner)] = workload['runner'].items()
        concurrency = int(runner.pop('concurrency', 1))
        case = self._case(title, [workload['scenario'], kind, runner])
        self._rounds[case, concurrency] += 1
        number = self._rounds[case, concurrency]
        if 'times' in runner:
            self.settings[f'rally.{case}.times'] = str(runner['times'])
        for action, measure, value in _figures(workload['data']):
            cell = model.Cell(case, action, measure, concurrency)
            self._files.setdefault(cell, file)
            sample = model.Sample(number, value)
            self._samples.setdefault(cell, []).append(sample)
        self.checks += [
            model.Check(
                f'{case}, run {number}',
                str(each['criterion']),
                bool(each['success']),
                str(each['detail']),
            )
            for each in (workload['sla_results'] or {}).get('sla', ())
        ]

    def _case(self, title: str, load: object) -> str:
        """Workloads of one title are reruns, unless their loads differ."""
        arguments = json.dumps(load, sort_keys=True)
        known = self._arguments.setdefault(title, [])
        if arguments not in known:
            known.append(arguments)
        index = known.index(arguments)
        return f'{title} ({index + 1})' if index else title


def _figures(iterations: Any) -> Iterator[tuple[str, model.Measure, float]]:
    # A failed iteration's time is None. A workload that never began failed.
    times: dict[str, list[float | None]] = {
        _WHOLE: [] if iterations else [None]
    }
    for iteration in iterations:
        own: dict[str, list[float | None]] = {}
        for action in iteration['atomic_actions']:
            own.setdefault(str(action['name']), []).append(
                None
                if action.get('failed') or action['finished_at'] is None
                else _duration(action)
            )
        failed = iteration['error']
        own[_WHOLE] = [None if failed else _seconds(iteration['duration'])]
        for name, calls in own.items():
            total = None if None in calls else sum(filter(None, calls))
            times.setdefault(name, []).append(total)
    for name, each in times.items():
        good = [seconds for seconds in each if seconds is not None]
        for percent, measure in _PERCENTILES.items() if good else ():
            yield name, measure, _percentile(good, percent)
        yield name, model.FAILURES, 100 * (len(each) - len(good)) / len(each)


def _duration(action: Any) -> float:
    return _seconds(
        _seconds(action['finished_at']) - _seconds(action['started_at'])
    )


def _seconds(value: object) -> float:
    if not isinstance(value, int | float):
        raise ValueError(f'the time {value!r:.40} is not a number')
    if not (math.isfinite(value) and value >= 0):
        raise ValueError(f'impossible duration: {value} s')
    return float(value)


def _percentile(values: Sequence[float], percent: int) -> float:
    if len(values) == 1:
        return values[0]
    return statistics.quantiles(values, n=100, method='inclusive')[percent - 1]
