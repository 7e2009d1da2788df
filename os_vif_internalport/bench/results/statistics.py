# SPDX-License-Identifier: Apache-2.0

"""Ratios and percentiles. Needs scipy, so keep it out of the lab VM."""

from collections.abc import Iterable
import math
import statistics

from scipy import special

from os_vif_internalport.bench.results import model

CONFIDENCE = 0.95

_PERCENTS = (1, 5, *range(10, 100, 10), 95, 98, 99, 99.5, 99.9, 99.99)


class NoRatioError(ValueError):
    """Two series cannot be compared."""


def ratio(
    series: model.Series,
    baseline: model.Series,
    confidence: float = CONFIDENCE,
) -> model.Ratio:
    """Return ``series`` over ``baseline``, with Student's t interval.

    Dividing within each round cancels whatever slowed that round as a
    whole. Logarithms make twice as fast and half as fast weigh the same.
    """
    logs = _log_ratios(series, baseline)
    mean = statistics.fmean(logs)
    error = statistics.stdev(logs) / math.sqrt(len(logs))
    quantile = float(special.stdtrit(len(logs) - 1, (1 + confidence) / 2))
    return model.Ratio(
        cell=series.cell,
        baseline=baseline.cell,
        value=math.exp(mean),
        low=math.exp(mean - quantile * error),
        high=math.exp(mean + quantile * error),
        rounds=len(logs),
        confidence=confidence,
    )


def _log_ratios(series: model.Series, baseline: model.Series) -> list[float]:
    names = f'{series.cell.case} and {baseline.cell.case}'
    if series.cell.measure != baseline.cell.measure:
        raise NoRatioError(f'{names} have different measures')
    below = {sample.round: sample.value for sample in baseline.samples}
    pairs = [
        (sample.value, below[sample.round])
        for sample in series.samples
        if sample.round in below
    ]
    if len(pairs) < 2:
        raise NoRatioError(f'{names} share fewer than 2 rounds')
    if not all(a and b for a, b in pairs):
        raise NoRatioError(f'{names} have a sample of zero')
    return [math.log(a) - math.log(b) for a, b in pairs]


def distribution(values: Iterable[float]) -> tuple[model.Percentile, ...]:
    """Return the least, the greatest, and the percentiles by nearest rank.

    One with no value above it is left out: 50 pings have no 99th.
    """
    ranked = sorted(values)
    if not ranked:
        return ()
    # Rounded, because 99.9% of 1,000 is a hair over 999 as a float.
    ranks = {p: math.ceil(round(p * len(ranked) / 100, 6)) for p in _PERCENTS}
    return (
        model.Percentile(0, ranked[0]),
        *(
            model.Percentile(percent, ranked[rank - 1])
            for percent, rank in ranks.items()
            if rank < len(ranked)
        ),
        model.Percentile(100, ranked[-1]),
    )
