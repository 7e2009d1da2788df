# SPDX-License-Identifier: Apache-2.0
"""The few figures that open a report, in real units."""

from collections.abc import Sequence
import dataclasses
import itertools
import re
import statistics

from os_vif_internalport.bench.report import firewalls
from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.report import tables
from os_vif_internalport.bench.results import model

MAX_PANELS = 4

# The names that a matrix, the fabrics and Tempest give the two builds. The
# groups are the setting, which must be the same.
_OURS = re.compile(r'(devstack-)?(?:internal(?:\+indexed)?|both)([,+].*)?')
_STOCK = re.compile(r'(devstack-)?(?:veth|stock)([,+].*)?')


@dataclasses.dataclass(frozen=True)
class Bar:
    label: str
    value: float
    #: Against the baseline, where a panel compares more than two.
    change: notation.Change | None = None
    is_baseline: bool = False


@dataclasses.dataclass(frozen=True)
class Panel:
    """One measure. Where two bars are compared, the baseline is first."""

    cell: model.Cell
    bars: Sequence[Bar]
    #: The case, unless the bars are named after theirs.
    case: str = ''
    #: What their difference comes to.
    change: notation.Change | None = None
    #: The figure of a full bar, where all panels are drawn to one scale.
    scale: float | None = None


def opening(result: model.Result) -> tuple[list[Panel], str]:
    """Return the panels, and a line that says what they are and leave out."""
    kind = 'Geometric means, and the likely range of each difference'
    if result.comparison:
        found = _of_changes(result.comparison)
    elif tests := firewalls.tests(result):
        found = _of_firewalls(result, tests[0])
        kind = (
            'Geometric means, and the likely range of each difference from '
            'stock beside as many ports'
        )
        # The emptiest host and the fullest ones come before those between.
        if len(found) > MAX_PANELS:
            kept = 1 - MAX_PANELS
            found = [found[0], *found[kept:], *found[1:kept]]
    elif not (found := _of_ratios(result)):
        found, kind = _of_series(result), 'Medians of the rounds'
    rest = f' These are {MAX_PANELS} of {len(found)}: the tables have all.'
    return found[:MAX_PANELS], f'{kind}.{rest * (len(found) > MAX_PANELS)}'


def main_ratios(result: model.Result) -> list[model.Ratio]:
    """Return ours over stock, or else each case over its first baseline."""
    ours = firewalls.over_stock(result)
    ours += filter(_is_ours_over_stock, result.ratios)
    first: dict[model.Cell, model.Ratio] = {}
    for ratio in ours or result.ratios:
        first.setdefault(ratio.cell, ratio)
    return list(first.values())


def _is_ours_over_stock(ratio: model.Ratio) -> bool:
    ours = _OURS.fullmatch(ratio.cell.case)
    stock = _STOCK.fullmatch(ratio.baseline.case)
    return bool(ours and stock and ours.groups() == stock.groups())


def _of_firewalls(
    result: model.Result, hosts: Sequence[firewalls.Host]
) -> list[Panel]:
    means = [_means(*host.by_kind.values()) for host in hosts]
    scale = max(map(max, means)) or 1
    panels = []
    for host, values in zip(hosts, means, strict=True):
        stock, bars = host.by_kind.get(firewalls.STOCK), []
        for (kind, own), value in zip(
            host.by_kind.items(), values, strict=True
        ):
            ratio = firewalls.over(result, own, stock)
            change = notation.change_of(ratio) if ratio else None
            bars.append(Bar(firewalls.name(kind), value, change, own is stock))
        panels.append(Panel(own.cell, bars, host.title, scale=scale))
    return panels


def _of_ratios(result: model.Result) -> list[Panel]:
    series = {each.cell: each for each in result.series}
    tests: dict[object, list[Panel]] = {}
    for ratio in main_ratios(result):
        labels, case = (ratio.baseline.case, ratio.cell.case), ''
        if _is_ours_over_stock(ratio):
            labels, case = ('Stock', 'Ours'), ratio.cell.case
        values = _means(series[ratio.baseline], series[ratio.cell])
        bars = list(map(Bar, labels, values))
        panel = Panel(ratio.cell, bars, case, notation.change_of(ratio))
        tests.setdefault((ratio.cell.path, ratio.cell.measure), []).append(
            panel
        )
    # Each test's fullest setting and then its plainest, whatever they show.
    turns = itertools.zip_longest(
        *([last, *rest] for *rest, last in tests.values())
    )
    return [panel for turn in turns for panel in turn if panel]


def _means(*series: model.Series) -> list[float]:
    """Return the figures whose quotients are the ratios."""
    rounds = [{s.round: s.value for s in each.samples} for each in series]
    paired = [n for n in rounds[0] if all(own.get(n) for own in rounds)]
    if not paired:
        return list(map(notation.median, series))
    return [
        statistics.geometric_mean(own[n] for n in paired) for own in rounds
    ]


def _of_series(result: model.Result) -> list[Panel]:
    """Without a baseline, each figure stands alone, or beside its pairs'."""
    panels = []
    for series in sorted(result.series, key=lambda s: -s.cell.concurrency):
        if series.cell.measure not in model.SIDE_FIGURES:
            bars = [Bar('Median', notation.median(series))]
            if pairs := [median for median, _, _ in notation.pairs(series)]:
                bars = [Bar('All pairs', bars[0].value)] + [
                    Bar(f'{name} pair', end(pairs))
                    for name, end in (('Highest', max), ('Lowest', min))
                ]
            panels.append(Panel(series.cell, bars, series.cell.case))
    return panels


def _of_changes(comparison: model.Comparison) -> list[Panel]:
    panels = []
    for change in tables.in_order(comparison):
        is_side = change.cell.measure in (model.FAILURES, *model.SIDE_FIGURES)
        if change.old is None or change.new is None:
            continue
        if change.is_regression or not is_side:
            bars = [
                Bar(comparison.old, change.old),
                Bar(comparison.new, change.new),
            ]
            panels.append(
                Panel(
                    change.cell,
                    bars,
                    change.cell.case,
                    notation.change(change),
                )
            )
    return panels
