# SPDX-License-Identifier: Apache-2.0
"""What we need of ``rally task report --json`` and ``rally task results``.

The rest, which is most of a file, is skipped and takes no memory.
"""

import datetime
import re
from typing import Annotated
from typing import Any

import msgspec

_Seconds = Annotated[float, msgspec.Meta(ge=0)]
_REPORT = re.compile(r'"rally_version"')
# A list, whose first workload starts with one of these, sorted or not.
_RESULTS = re.compile(
    r'\W{0,9}\[\s*\{\s*"(?:key|created_at|full_duration|hooks)"'
)
_REPEAT = re.compile(r' \(\d+\)$')
# Python writes these, in a scenario's own output, but they are not JSON.
_NOT_A_NUMBER = re.compile(r' (?:NaN|-?Infinity)\b')


class Action(msgspec.Struct):
    name: str
    started_at: float
    finished_at: float | None
    failed: bool = False


class Iteration(msgspec.Struct):
    duration: _Seconds
    error: list[Any] | None
    atomic_actions: list[Action]


class Sla(msgspec.Struct):
    criterion: str
    success: bool
    detail: str


class Workload(msgspec.Struct):
    uuid: str
    scenario: dict[str, Any]
    runner: dict[str, dict[str, Any]]
    data: list[Iteration]
    sla_results: dict[str, list[Sla]] | None
    contexts: dict[str, Any] = {}
    hooks: list[dict[str, Any]] = []


class Subtask(msgspec.Struct):
    title: str
    workloads: list[Workload]


class Task(msgspec.Struct):
    status: str
    created_at: datetime.datetime
    subtasks: list[Subtask]


class Info(msgspec.Struct):
    rally_version: str


class Report(msgspec.Struct):
    info: Info
    tasks: list[Task]


class _OldLoad(msgspec.Struct):
    runner: dict[str, Any]
    args: dict[str, Any] = {}
    context: dict[str, Any] = {}
    hooks: list[Any] = []


class _OldKey(msgspec.Struct):
    name: str
    pos: int
    kw: _OldLoad


class _OldIteration(msgspec.Struct):
    timestamp: float
    duration: _Seconds
    error: list[Any] | None
    atomic_actions: dict[str, float | None]


class _OldWorkload(msgspec.Struct):
    key: _OldKey
    result: list[_OldIteration]
    sla: list[Sla]
    full_duration: float


def recognises(text: str) -> bool:
    return bool(_RESULTS.match(text) or _REPORT.search(text))


def decode(text: str) -> Report:
    """Raise a ValueError that points at the fault."""
    text = _NOT_A_NUMBER.sub(' null', text)
    try:
        if not _RESULTS.match(text):
            return msgspec.json.decode(text, type=Report)
        workloads = msgspec.json.decode(text, type=list[_OldWorkload])
    except msgspec.DecodeError as error:
        # In msgspec 0.19 it is no ValueError.
        raise ValueError(str(error)) from error
    return Report(Info(''), list(map(_as_task, workloads)))


def _as_task(old: _OldWorkload) -> Task:
    name, load = old.key.name, old.key.kw
    # Its "created_at" swaps the day and the month.
    times = [iteration.timestamp for iteration in old.result]
    start = datetime.datetime.now(datetime.UTC)
    if times:
        start = datetime.datetime.fromtimestamp(min(times), datetime.UTC)
    workload = Workload(
        uuid=f'{name} {old.key.pos} {start} {old.full_duration}',
        scenario={name: load.args},
        runner={str(load.runner.pop('type', '')): load.runner},
        data=list(map(_as_iteration, old.result)),
        sla_results={'sla': old.sla},
        contexts=load.context,
        hooks=[{'config': hook} for hook in load.hooks],
    )
    is_whole = len(times) >= load.runner.get('times', 1)
    status = 'finished' if is_whole else 'aborted'
    return Task(status, start, [Subtask(name, [workload])])


def _as_iteration(old: _OldIteration) -> Iteration:
    actions = [
        Action(_REPEAT.sub('', name), 0, seconds)
        for name, seconds in old.atomic_actions.items()
    ]
    # Nothing marks the action that failed, but none follows it.
    if old.error and actions:
        actions[-1].failed = True
    return Iteration(old.duration, old.error, actions)
