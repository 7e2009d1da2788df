# SPDX-License-Identifier: Apache-2.0
"""A rule for when to stop: once every ratio has its verdict."""

from collections.abc import Sequence
import dataclasses
import math

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics


@dataclasses.dataclass(frozen=True)
class Demand:
    """``cell`` must have ``minimum`` of the speed of ``baseline``."""

    cell: model.Cell
    baseline: model.Cell
    #: With None, the ratio is only measured, until the first look.
    minimum: float | None


class Gate:
    """Looks after every ``rounds_per_look`` rounds, and after the last."""

    def __init__(
        self,
        plan: study.Study,
        demands: Sequence[Demand],
        rounds_per_look: int,
    ) -> None:
        if not 2 <= rounds_per_look <= plan.rounds:
            raise ValueError(
                f'rounds_per_look is {rounds_per_look}, but must lie between '
                f'2 and max_rounds, which is {plan.rounds}'
            )
        self._plan, self._per_look = plan, rounds_per_look
        self._open = list(demands)
        self._ratios: list[model.Ratio] = []
        self._checks: list[model.Check] = []

    def steps_wanted(self, seen: summary.Runs) -> list[int]:
        if seen and not seen[-1].round % self._per_look:
            self._look(seen)
        cells = {c for each in self._open for c in (each.cell, each.baseline)}
        return [
            index
            for index, step in enumerate(self._plan.steps)
            if any(step.cell(f.measure) in cells for f in step.test.flows)
        ]

    def judge(self, seen: summary.Runs, result: model.Result) -> model.Result:
        """Give a summary the verdicts so far, even after a failure."""
        self._look(seen)
        assert result.method
        taken = max((each.round for each in seen), default=1)
        return dataclasses.replace(
            result,
            partial=bool(self._open),
            method=dataclasses.replace(result.method, rounds=taken),
            ratios=tuple(self._ratios),
            checks=(*self._checks, *result.checks),
        )

    def _look(self, seen: summary.Runs) -> None:
        found, last = summary.series(self._plan, seen), self._plan.rounds
        # Each look is one more chance to be misled, so the looks share the
        # 5% by which a single interval may miss (Bonferroni's correction).
        miss = (1 - statistics.CONFIDENCE) / math.ceil(last / self._per_look)
        for demand in list(self._open):
            rivals, minimum = (demand.cell, demand.baseline), demand.minimum
            taken = min(c in found and len(found[c].samples) for c in rivals)
            if not taken or (taken % self._per_look and taken < last):
                continue
            confidence = 1 - miss if minimum else statistics.CONFIDENCE
            cell, baseline = (found[each] for each in rivals)
            ratio = statistics.ratio(cell, baseline, confidence)
            if minimum:
                check = _check(ratio, minimum)
                if check.is_too_noisy and taken < last:
                    continue
                self._checks.append(check)
            self._ratios.append(ratio)
            self._open.remove(demand)


def _check(ratio: model.Ratio, minimum: float) -> model.Check:
    cell, baseline = ratio.cell, ratio.baseline.case
    low, value, high = ratio.low, ratio.value, ratio.high
    if not cell.measure.higher_is_better:
        low, value, high = 1 / high, 1 / value, 1 / low
    is_noisy = low <= minimum <= high
    outcome = 'too noisy' if is_noisy else 'too slow'
    return model.Check(
        f'{cell.measure.name} over {baseline}',
        f'at least {minimum:g} of the speed',
        low > minimum,
        f'{"passed" if low > minimum else outcome}: in {cell.measure.name}, '
        f'{cell.path}, {cell.case} has {value:.3f} of the speed of '
        f'{baseline} ({low:.3f} to {high:.3f} at {ratio.confidence:.1%}, '
        f'{ratio.rounds} rounds); the minimum is {minimum:g}',
        f'{cell.case} has {value:.2f} of the speed of {baseline} ({low:.2f} '
        f'to {high:.2f}), and it must have at least {minimum:g}',
        is_too_noisy=is_noisy,
    )
