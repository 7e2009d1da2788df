# SPDX-License-Identifier: Apache-2.0
"""Plays a study on a test bed, in paired, shuffled rounds."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses
import random

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import flows
from os_vif_internalport.bench.traffic import senders


@dataclasses.dataclass(frozen=True)
class Observation:
    """One step in one round: the figures of each pair that ran."""

    #: Its place among the study's steps.
    step: int
    round: int
    pairs: tuple[flows.Figures, ...]


#: What a run tells as it goes. Text says what it is busy with.
Event = str | model.HostFacts | Observation
#: Asked before each round, with all that was seen: the steps that it takes.
StoppingRule = Callable[[Sequence[Observation]], Sequence[int]]


def play(
    plan: study.Study, bed: testbed.TestBed, rule: StoppingRule | None = None
) -> Iterator[Observation]:
    """Yield each measurement as it ends. One that fails ends the run."""
    seen: list[Observation] = []
    # The order changes, so that no case is always first.
    shuffler = random.Random(plan.seed)
    for number in range(1, plan.rounds + 1):
        blocks: dict[object, list[int]] = {}
        for index in rule(seen) if rule else range(len(plan.steps)):
            step = plan.steps[index]
            # Rivals run back to back, unless each switch is a long wait.
            key = step.case if bed.is_slow_to_switch else step[1:]
            blocks.setdefault(key, []).append(index)
        for block in shuffler.sample([*blocks.values()], len(blocks)):
            for index in shuffler.sample(block, len(block)):
                case, test, level = step = plan.steps[index]
                try:
                    with bed.use(case, test) as pairs:
                        figures = senders.send(test, pairs[:level])
                except Exception as error:
                    what = f'{test.flows[0].measure.name} for {step}'
                    error.add_note(
                        f'while measuring {what}, in round {number}'
                    )
                    raise
                seen.append(Observation(index, number, figures))
                yield seen[-1]
