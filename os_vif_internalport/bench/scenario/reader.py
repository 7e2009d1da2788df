# SPDX-License-Identifier: Apache-2.0
"""Plans a scenario file for a test bed, or says why it cannot be run."""

from collections.abc import Iterator
from collections.abc import Mapping
import contextlib
import dataclasses
import itertools
import pathlib
from typing import Any

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.scenario import classes
from os_vif_internalport.bench.scenario import document
from os_vif_internalport.bench.scenario import matrix
from os_vif_internalport.bench.scenario import placement
from os_vif_internalport.bench.scenario import records
from os_vif_internalport.bench.scenario import schema
from os_vif_internalport.bench.scenario import sla

_SHIPPED = pathlib.Path(__file__).with_name('studies')
_DEFAULT_SECONDS = 60
_MAX_TESTS = matrix.MAX_CELLS
_THIS_MACHINE = 'this-machine'


@dataclasses.dataclass(frozen=True)
class Choices:
    """What the user says beside the file, and how each flag is spelt."""

    rounds: int = 3
    seed: int = 0
    max_seconds: int | None = None
    allows_shell: bool = False
    allows_hosts: bool = False
    shell_flag: str = '--allow-shell'
    hosts_flag: str = '--allow-hosts'


def shipped() -> dict[str, pathlib.Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob('*.yaml'))}


def read(name: str, bed: testbed.Abilities, choices: Choices) -> study.Study:
    """Read a file, or else the shipped study of that name."""
    path = pathlib.Path(name)
    file = document.load(path if path.is_file() else shipped().get(name, path))
    if faults := schema.faults(file.data):
        raise file.error(faults)
    return _Planner(file, bed, choices).plan()


class _Planner:
    def __init__(
        self, file: document.Document, bed: testbed.Abilities, choices: Choices
    ) -> None:
        self._file, self._data = file, file.data
        if bed.deployment:
            self._data = {'deployment': bed.deployment} | file.data
        self._bed, self._choices = bed, choices
        self._refusals: list[document.Refusal] = []
        self._notes: list[str] = []
        self._titles: set[str] = set()

    def plan(self) -> study.Study:
        execution = self._data['execution']
        with self._noting():
            topology, placements = self._deployment()
            levels = placement.levels(
                execution.get('progression'), len(placements)
            )
            count = sum(map(matrix.variant_count, execution['tests']))
            if count > _MAX_TESTS:
                raise document.Refusal(
                    ['execution', 'tests'],
                    f'{count:,} tests, with their lists of options, are '
                    f'over the limit of {_MAX_TESTS:,}',
                )
            cases = self._cases(len(levels) * count)
        tests: list[tuple[study.Test, document.Place]] = []
        for index, definition in enumerate(execution['tests']):
            room = max(0, _MAX_TESTS - len(tests))
            with self._noting():
                place = _test_place(index)
                each = itertools.islice(matrix.variants(definition), room)
                tests += [(self._test(v, place), place) for v in each]
        self._stop_if_refused()

        plan = study.Study(
            title=self._data.get('title') or self._file.path.name,
            description=(self._data.get('description') or '').strip(),
            topology=topology,
            placements=placements,
            levels=levels,
            tests=tuple(test for test, _ in tests),
            cases=cases,
            rounds=self._choices.rounds,
            seed=self._choices.seed,
            notes=tuple(dict.fromkeys(self._notes)),
        )
        if topology and (objection := self._bed.objection(plan)):
            place = ['matrix' if 'matrix' in self._data else 'deployment']
            raise self._file.error([document.Refusal(place, objection)])
        for test, place in tests:
            self._check(plan, test, place)
        self._stop_if_refused()
        return plan

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except document.Refusal as refusal:
            self._refusals.append(refusal)

    def _stop_if_refused(self) -> None:
        if self._refusals:
            raise self._file.error(self._refusals)

    def _deployment(self) -> tuple[str | None, tuple[study.Placement, ...]]:
        deployment = self._data.get('deployment')
        if not deployment:
            return None, (study.Placement(_THIS_MACHINE, None),)
        for key in ('agents', 'env_file', 'support_templates'):
            if key in deployment:
                raise document.Refusal(
                    ['deployment', key],
                    f"{key} cannot be honoured: neither Heat nor Shaker's "
                    'agents are used',
                )
        for key in ('template', 'accommodation'):
            if key not in deployment:
                raise document.Refusal(['deployment'], f'it lacks {key}')
        template = deployment['template']
        if template not in study.TOPOLOGIES:
            raise document.Refusal(
                ['deployment', 'template'],
                f'the custom Heat template {template!r} cannot be run: '
                f'{document.suggest(template, study.TOPOLOGIES)}',
            )
        self._notes += [
            "The machines' own network stands for the scenario's topology."
            if self._bed.deployment
            else f"Shaker's stock topology stands for {template}, without "
            'Heat.'
        ]
        placements = placement.placements(
            deployment['accommodation'], self._bed
        )
        return study.TOPOLOGIES[template], placements

    def _cases(self, cells_each: int) -> tuple[study.Case, ...]:
        if self._data.get('deployment'):
            block = self._data.get('matrix', {})
            return matrix.cases(block, self._bed, cells_each)
        if 'matrix' in self._data:
            raise document.Refusal(['matrix'], 'a matrix needs a deployment')
        return (study.Case(_THIS_MACHINE),)

    def _test(
        self, test: Mapping[str, Any], place: document.Place
    ) -> study.Test:
        choices = self._choices
        if test['class'] == 'shell' and not choices.allows_shell:
            raise document.Refusal(
                [*place, 'class'],
                f'a shell test runs only with {choices.shell_flag}',
            )
        if 'host' in test and not choices.allows_hosts:
            raise document.Refusal(
                [*place, 'host'],
                f'traffic goes to the host {test["host"]} only with '
                f'{choices.hosts_flag}',
            )
        flows, notes = classes.flows(test, place)
        self._notes += notes
        wanted = test.get('time', _DEFAULT_SECONDS)
        seconds = min(wanted, choices.max_seconds or wanted)
        if seconds < wanted:
            self._notes += [f'Longer tests were cut to {seconds} s.']
        title = first = test.get('title') or test['class']
        while title in self._titles:
            title = f'{first} ({len(self._titles) + 1})'
            first += "'"
        self._titles.add(title)
        return study.Test(
            title=title,
            executor=test['class'],
            flows=flows,
            seconds=seconds,
            interval_s=min(test.get('interval', 1), seconds),
            host=test.get('host'),
            slas=tuple(test.get('sla', ())),
        )

    def _check(
        self, plan: study.Study, test: study.Test, place: document.Place
    ) -> None:
        cause = None
        runs = sum(flow.sender == 'iperf3' for flow in test.flows)
        if test.host and test.flows[0].sender == 'transactions':
            cause = (
                'this method starts a server of its own, so it needs a pair'
            )
        elif test.host and runs * max(plan.levels) > 1:
            cause = 'a named host serves one iperf3 run at a time'
        elif not (
            test.host or plan.placements[0].server or test.executor == 'shell'
        ):
            cause = 'there is no pair, so this test needs a host'
        if cause:
            self._refusals.append(document.Refusal(place, cause))
        for index, text in enumerate(test.slas):
            try:
                _check_sla(sla.Sla(text), plan, test)
            except sla.SlaError as error:
                self._refusals.append(
                    document.Refusal(
                        [*place, 'sla', index], f'bad SLA: {error}'
                    )
                )


def _test_place(index: int) -> document.Place:
    return ['execution', 'tests', index]


def _check_sla(demand: sla.Sla, plan: study.Study, test: study.Test) -> None:
    def candidates() -> Iterator[sla.Record]:
        for step in plan.steps:
            if step.test is test:
                yield from records.labels(plan, step)

    figures = records.figure_names(test)
    demand.check_names(next(candidates()), figures)
    if demand.needs_ratio and plan.rounds < 2:
        raise sla.SlaError('a ratio takes at least 2 rounds')
    chosen = next(filter(demand.selects, candidates()), None)
    if chosen is None:
        baseline = ' that has a baseline' if demand.needs_ratio else ''
        raise sla.SlaError(
            f'it selects nothing{baseline}. Records are of the type '
            f"'agent' or 'concurrency', and this test is {test.title!r}"
        )
    # A dry run, on figures that no sum of simple ones makes zero.
    trial = {name: 0.37 + 1.3**n for n, name in enumerate(figures)}
    texts = dict.fromkeys(records.PRINTED, '')
    demand.rehearse({**chosen, **trial, **texts})
