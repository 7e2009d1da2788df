# SPDX-License-Identifier: Apache-2.0
"""Measures until every ratio has its verdict."""

from collections.abc import Callable
from collections.abc import Sequence
import dataclasses

from os_vif_internalport.bench.measure import runner
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import verdict


@dataclasses.dataclass(frozen=True)
class Demand:
    """``cell`` must have ``minimum`` of the speed of ``baseline``."""

    cell: model.Cell
    baseline: model.Cell
    minimum: float | None


class Gate:
    """What it has found can be read after an exception too."""

    def __init__(
        self,
        demands: Sequence[Demand],
        rule: verdict.Rule,
        seconds: float,
        seed: int,
    ) -> None:
        self.verdicts: list[verdict.Verdict] = []
        self._open = list(demands)
        self._rule = rule
        self._method = model.Method(rule.max_rounds, seconds, seed)
        self._samples: dict[model.Cell, tuple[model.Sample, ...]] = {
            cell: () for each in demands for cell in (each.cell, each.baseline)
        }

    def run(self, measure: Callable[[model.Cell], float]) -> None:
        runner.run(
            list(self._samples),
            measure,
            self._method,
            self._take,
            # A change of case is a conversion, which takes seconds.
            block=lambda cell: cell.case,
            is_wanted=lambda cell: any(
                cell in (each.cell, each.baseline) for each in self._open
            ),
        )

    def result(self, command: str, host: model.HostFacts) -> model.Result:
        rounds = max(1, *map(len, self._samples.values()))
        return model.Result(
            command=command,
            partial=bool(self._open),
            method=dataclasses.replace(self._method, rounds=rounds),
            host=host,
            series=tuple(
                model.Series(cell, samples)
                for cell, samples in self._samples.items()
                if samples
            ),
            ratios=tuple(each.ratio for each in self.verdicts),
            checks=tuple(
                model.Check(
                    f'{each.ratio.cell.measure.name} over '
                    f'{each.ratio.baseline.case}',
                    f'at least {each.minimum:g} of the speed',
                    not each.is_failure,
                    str(each),
                )
                for each in self.verdicts
                if each.minimum
            ),
        )

    def _take(self, step: runner.Progress) -> None:
        self._samples[step.cell] += (step.sample,)
        for demand in list(self._open):
            pair = demand.cell, demand.baseline
            if step.cell in pair and all(
                len(self._samples[cell]) == step.sample.round for cell in pair
            ):
                self._look(demand)

    def _look(self, demand: Demand) -> None:
        found = self._rule.judge(
            model.Series(demand.cell, self._samples[demand.cell]),
            model.Series(demand.baseline, self._samples[demand.baseline]),
            demand.minimum,
        )
        if found:
            self.verdicts.append(found)
            self._open.remove(demand)
