# SPDX-License-Identifier: Apache-2.0
"""Whether a ratio meets its minimum, judged while the rounds come in."""

import dataclasses
import enum
import math

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics


class Outcome(enum.StrEnum):
    PASSED = 'passed'
    TOO_SLOW = 'too slow'
    TOO_NOISY = 'too noisy'
    MEASURED = 'measured'


@dataclasses.dataclass(frozen=True)
class Verdict:
    ratio: model.Ratio
    minimum: float | None
    outcome: Outcome

    @property
    def is_failure(self) -> bool:
        return self.outcome in (Outcome.TOO_SLOW, Outcome.TOO_NOISY)

    def __str__(self) -> str:
        ratio = self.ratio
        low, value, high = _speed(ratio)
        demand = f'the minimum is {self.minimum:g}' if self.minimum else ''
        return (
            f'{self.outcome}: in {ratio.cell.measure.name}, '
            f'{ratio.cell.path}, {ratio.cell.case} has {value:.3f} of the '
            f'speed of {ratio.baseline.case} ({low:.3f} to {high:.3f} at '
            f'{ratio.confidence:.1%}, {ratio.rounds} rounds); '
            f'{demand or "there is no minimum"}'
        )


@dataclasses.dataclass(frozen=True)
class Rule:
    """Look after every ``rounds_per_look`` rounds, and after the last.

    Each look is one more chance to be misled, so the looks share the 5% by
    which a single interval may miss (Bonferroni's correction).
    """

    rounds_per_look: int = 5
    max_rounds: int = 30

    def __post_init__(self) -> None:
        if not 2 <= self.rounds_per_look <= self.max_rounds:
            raise ValueError(
                f'rounds_per_look is {self.rounds_per_look}, but must lie '
                f'between 2 and max_rounds, which is {self.max_rounds}'
            )

    def judge(
        self,
        series: model.Series,
        baseline: model.Series,
        minimum: float | None,
    ) -> Verdict | None:
        """Return the verdict, or None if it takes more rounds."""
        rounds = min(len(series.samples), len(baseline.samples))
        if rounds % self.rounds_per_look and rounds < self.max_rounds:
            return None
        if minimum is None:
            ratio = statistics.ratio(series, baseline)
            return Verdict(ratio, None, Outcome.MEASURED)
        looks = math.ceil(self.max_rounds / self.rounds_per_look)
        confidence = 1 - (1 - statistics.CONFIDENCE) / looks
        ratio = statistics.ratio(series, baseline, confidence)
        low, _, high = _speed(ratio)
        if low > minimum:
            return Verdict(ratio, minimum, Outcome.PASSED)
        if high < minimum:
            return Verdict(ratio, minimum, Outcome.TOO_SLOW)
        if rounds >= self.max_rounds:
            return Verdict(ratio, minimum, Outcome.TOO_NOISY)
        return None


def _speed(ratio: model.Ratio) -> tuple[float, float, float]:
    """Return the interval and the value, such that more is faster."""
    if ratio.cell.measure.higher_is_better:
        return ratio.low, ratio.value, ratio.high
    return 1 / ratio.high, 1 / ratio.value, 1 / ratio.low
