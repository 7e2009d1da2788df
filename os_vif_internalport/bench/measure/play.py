# SPDX-License-Identifier: Apache-2.0
"""Plays a study on a test bed, in paired, shuffled rounds."""

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import dataclasses
import itertools

from os_vif_internalport.bench.measure import runner
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import flows
from os_vif_internalport.bench.traffic import local

#: Servers listen on these in turn, so that one left behind is in no one's way.
PORTS = range(5201, 5701)


@dataclasses.dataclass(frozen=True)
class Observation:
    """One test in one case and round: the figures of each pair that ran."""

    case: str
    test: str
    round: int
    pairs: tuple[tuple[flows.Figure, ...], ...]


class ThisMachine:
    """The test bed of a scenario that has no deployment."""

    is_slow_to_switch = False

    @contextlib.contextmanager
    def use(
        self, case: study.Case, test: study.Test
    ) -> Iterator[Sequence[testbed.Pair]]:
        yield [testbed.Pair(local.LocalEndpoint(''))]


def method(plan: study.Study, seed: int) -> model.Method:
    return model.Method(plan.rounds, max(t.seconds for t in plan.tests), seed)


def play(
    plan: study.Study, bed: testbed.TestBed, seed: int
) -> Iterator[Observation]:
    """Yield each measurement as it ends. One that fails ends the run."""
    ports = itertools.cycle(PORTS)
    for number, (case, test, level) in runner.schedule(
        itertools.product(plan.cases, plan.tests, plan.levels),
        method(plan, seed),
        # Rivals run back to back, unless each switch is a long wait.
        lambda cell: cell[0] if bed.is_slow_to_switch else cell[1:],
    ):
        try:
            with bed.use(case, test) as pairs:
                figures = flows.run(test, pairs[:level], ports)
        except Exception as error:
            error.add_note(
                f'while running {test.title} for {case.name}, '
                f'{level} at once, in round {number}'
            )
            raise
        yield Observation(case.name, test.title, number, tuple(figures))
