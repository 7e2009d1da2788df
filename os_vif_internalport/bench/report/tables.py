# SPDX-License-Identifier: Apache-2.0
"""A result's tables, the same for the terminal, HTML and RST."""

from collections.abc import Iterable
from collections.abc import Sequence
import dataclasses

from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.results import model

#: Columns that hold one figure each.
NUMBERS = (
    *('Median', 'Figure', 'Rounds', 'Old', 'New', 'Pair', 'Lowest', 'Highest'),
    *('p50', 'p90', 'p99', 'p99.9'),
)
#: Cells that a reader must not miss.
ALARMS = ('FAILED', 'TOO NOISY', 'REGRESSION')

_PERCENTILES = {
    'Lowest': 0,
    **{f'p{p}': p for p in (50, 90, 99, 99.9)},
    'Highest': 100,
}


@dataclasses.dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


def of(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table | None:
    cells = [[notation.as_text(cell) for cell in row] for row in rows]
    return Table(headings, cells) if cells else None


def is_file(series: model.Series) -> bool:
    """Whether it is the one figure of an imported file."""
    return bool(series.source and not series.cell.path)


def figures(result: model.Result) -> Table | None:
    return of(
        ('Case', 'Test', 'Measure', 'Median', 'Unit', 'Rounds'),
        (
            (
                series.cell.case,
                notation.test(series.cell),
                series.cell.measure.name,
                notation.figure(notation.median(series)),
                series.cell.measure.unit,
                str(len(series.samples)),
            )
            for series in result.series
            if not is_file(series)
        ),
    )


def pairs(result: model.Result) -> Table | None:
    """The lowest and highest are those of a pair's rounds."""
    return of(
        (
            'Case',
            'Test',
            'Measure',
            'Pair',
            'Median',
            'Lowest',
            'Highest',
            'Unit',
        ),
        (
            (
                series.cell.case,
                notation.test(series.cell),
                series.cell.measure.name,
                str(number),
                *map(notation.figure, own),
                series.cell.measure.unit,
            )
            for series in result.series
            for number, own in enumerate(notation.pairs(series), 1)
        ),
    )


def percentiles(result: model.Result) -> Table | None:
    """One that too few round trips cannot give is a dash."""
    return of(
        ('Case', 'Test', *_PERCENTILES, 'Unit'),
        (
            (
                series.cell.case,
                notation.test(series.cell),
                *(
                    notation.figure(known[p]) if p in known else '\N{EN DASH}'
                    for p in _PERCENTILES.values()
                ),
                'ms',
            )
            for series in result.series
            if (known := {p.percent: p.value for p in series.distribution})
        ),
    )


def files(result: model.Result) -> Table | None:
    """A row has its case's name, as its files may be hundreds."""
    first = 'Case' if files_of_cases(result) else 'File'
    return of(
        (first, 'Tool', 'Measure', 'Figure', 'Unit', 'Note'),
        (
            (
                series.cell.case,
                series.source.tool,
                series.cell.measure.name,
                notation.figure(notation.median(series)),
                series.cell.measure.unit,
                series.source.note,
            )
            for series in result.series
            if series.source and is_file(series)
            # A ping's note has its loss.
            if series.cell.measure != model.PING_LOSS
        ),
    )


def files_of_cases(result: model.Result) -> list[str]:
    """Say where each case is from, unless it is named after its file."""
    return [
        notation.as_text(f'{notation.cell(series.cell)}: {series.source.file}')
        for series in result.series
        if series.source and is_file(series)
        if series.source.file != series.cell.case
        and series.cell.measure != model.PING_LOSS
    ]


def ratios(result: model.Result) -> Table | None:
    levels = sorted({f'{r.confidence * 100:.3g}%' for r in result.ratios})
    heading = f'Ratio ({", ".join(levels)} interval)'
    return of(
        ('Case', 'Over', 'Test', 'Measure', heading),
        (
            (
                ratio.cell.case,
                ratio.baseline.case,
                notation.test(ratio.cell),
                ratio.cell.measure.name,
                notation.interval(ratio.value, ratio.low, ratio.high),
            )
            for ratio in result.ratios
        ),
    )


def checks(result: model.Result) -> Table | None:
    return of(
        ('Verdict', 'Of', 'Found'),
        (
            (_verdict(check), check.subject, notation.found(check))
            for check in sorted(
                result.checks, key=lambda c: (c.passed, c.is_too_noisy)
            )
        ),
    )


def _verdict(check: model.Check) -> str:
    if check.is_too_noisy:
        return 'TOO NOISY'
    return 'passed' if check.passed else 'FAILED'


def in_order(comparison: model.Comparison) -> list[model.Change]:
    return sorted(
        comparison.changes,
        key=lambda change: (
            not change.is_regression,
            change.outcome == 'same',
        ),
    )


def changes(result: model.Result) -> Table | None:
    return of(
        ('Verdict', 'Measurement', 'Old', 'New', 'Unit', 'New over old'),
        (
            (
                'REGRESSION'
                if c.is_regression
                else notation.outcome(notation.change(c).outcome),
                notation.cell(c.cell),
                *(
                    '' if v is None else notation.figure(v)
                    for v in (c.old, c.new)
                ),
                c.cell.measure.unit,
                extent(c),
            )
            for c in (in_order(result.comparison) if result.comparison else ())
        ),
    )


def extent(change: model.Change) -> str:
    if change.ratio and change.low and change.high:
        return notation.interval(change.ratio, change.low, change.high)
    if change.ratio:
        return f'{change.ratio:.2f}'
    return change.outcome if change.is_regression else ''


def differences(result: model.Result) -> Table | None:
    return of(
        ('Setting', 'Before', 'After'),
        (
            (
                d.name,
                *('(not set)' if v is None else v for v in (d.old, d.new)),
            )
            for d in (
                result.comparison.differences if result.comparison else ()
            )
        ),
    )


def settings(result: model.Result) -> Table | None:
    rows = [(setting.name, setting.value) for setting in result.settings]
    if host := result.host:
        rows += [('CPUs', str(host.cpus))] * bool(host.cpus)
        off: dict[str, list[str]] = {}
        for each in host.offloads:
            off.setdefault(each.device, []).extend(
                [each.feature] * (not each.enabled)
            )
        rows += [
            (f'Offloads that are off: {device}', ', '.join(names) or 'none')
            for device, names in off.items()
        ]
    return of(('Setting', 'Value'), rows)
