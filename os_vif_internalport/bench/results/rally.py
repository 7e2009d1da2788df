# SPDX-License-Identifier: Apache-2.0
"""Makes series of Rally's tasks.

Iterations that run side by side are not independent, so each run of a
workload gives one round: its percentiles and its failure rate.
"""

import collections
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import datetime
import hashlib
import json
import statistics

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import rally_files

TOOL = 'rally'

_PERCENTILES = {
    percent: model.Measure(f'p{percent}', 's', higher_is_better=False)
    for percent in (50, 95, 99)
}
_WHOLE = 'total'


class ReportError(Exception):
    """A report is damaged, or holds no workload."""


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
            report = rally_files.decode(text)
            workloads = 0
            for task in report.tasks:
                self.is_partial |= task.status != 'finished'
                start = task.created_at.replace(tzinfo=datetime.UTC)
                self.starts.append(start)
                for subtask in task.subtasks:
                    for workload in subtask.workloads:
                        self._add(name, subtask.title, workload)
                        workloads += 1
        except (OverflowError, RecursionError, TypeError, ValueError) as error:
            raise ReportError(
                f"Rally's report is cut off or damaged: {error}"
            ) from error
        if not workloads:
            raise ReportError('the report holds no workload')
        if report.info.rally_version:
            self.settings['version.rally'] = report.info.rally_version

    def _add(
        self, file: str, title: str, workload: rally_files.Workload
    ) -> None:
        if workload.uuid in self._seen:
            raise ReportError('it repeats a run, which would hide the noise')
        self._seen.add(workload.uuid)
        [(kind, runner)] = workload.runner.items()
        concurrency = int(runner.pop('concurrency', 1))
        hooks = [hook.get('config') for hook in workload.hooks]
        case = self._case(
            title, [workload.scenario, kind, runner, workload.contexts, hooks]
        )
        self._rounds[case, concurrency] += 1
        number = self._rounds[case, concurrency]
        if 'times' in runner:
            self.settings[f'rally.{case}.times'] = str(runner['times'])
        if workload.contexts:
            self.settings[f'rally.{case}.contexts'] = _named(workload.contexts)
        for action, measure, value in _figures(workload.data):
            cell = model.Cell(case, action, measure, concurrency)
            self._files.setdefault(cell, file)
            sample = model.Sample(number, value)
            self._samples.setdefault(cell, []).append(sample)
        self.checks += [
            model.Check(
                f'{case}, run {number}', sla.criterion, sla.success, sla.detail
            )
            for sla in (workload.sla_results or {}).get('sla', ())
        ]

    def _case(self, title: str, load: object) -> str:
        """Workloads of one title are reruns, unless their loads differ."""
        arguments = json.dumps(load, sort_keys=True)
        known = self._arguments.setdefault(title, [])
        if arguments not in known:
            known.append(arguments)
        index = known.index(arguments)
        return f'{title} ({index + 1})' if index else title


def _named(contexts: Mapping[str, object]) -> str:
    """Tell contexts apart without their values, which can be passwords."""
    digest = hashlib.sha256(json.dumps(contexts, sort_keys=True).encode())
    return f'{", ".join(sorted(contexts))} ({digest.hexdigest()[:4]})'


def _figures(
    iterations: Sequence[rally_files.Iteration],
) -> Iterator[tuple[str, model.Measure, float]]:
    # A failed iteration's time is None. A workload that never began failed.
    times: dict[str, list[float | None]] = {
        _WHOLE: [] if iterations else [None]
    }
    for iteration in iterations:
        own: dict[str, list[float | None]] = {}
        for action in iteration.atomic_actions:
            own.setdefault(action.name, []).append(_seconds(action))
        own[_WHOLE] = [None if iteration.error else iteration.duration]
        for name, calls in own.items():
            total = None if None in calls else sum(filter(None, calls))
            times.setdefault(name, []).append(total)
    for name, each in times.items():
        good = [seconds for seconds in each if seconds is not None]
        for percent, measure in _PERCENTILES.items() if good else ():
            yield name, measure, _percentile(good, percent)
        yield name, model.FAILURES, 100 * (len(each) - len(good)) / len(each)


def _seconds(action: rally_files.Action) -> float | None:
    if action.failed or action.finished_at is None:
        return None
    if (seconds := action.finished_at - action.started_at) < 0:
        raise ValueError(f'impossible duration: {seconds} s')
    return seconds


def _percentile(values: Sequence[float], percent: int) -> float:
    if len(values) == 1:
        return values[0]
    return statistics.quantiles(values, n=100, method='inclusive')[percent - 1]
