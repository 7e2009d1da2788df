# SPDX-License-Identifier: Apache-2.0
"""A result as CSV: a row for each sample, or for each change."""

from collections.abc import Iterator
from collections.abc import Sequence
import csv
import io

from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.results import model

_CELL = ('case', 'path', 'concurrency', 'measure', 'unit')
_CHANGE = ('outcome', 'is_regression', 'old', 'new', 'ratio', 'low', 'high')


def render(result: model.Result) -> dict[str, bytes]:
    stream = io.StringIO()
    csv.writer(stream).writerows(_rows(result))
    # Without the mark, Excel misreads accents.
    return {'report.csv': stream.getvalue().encode('utf-8-sig')}


def _rows(result: model.Result) -> Iterator[Sequence[object]]:
    if result.comparison:
        yield *_CELL, *_CHANGE
        for change in result.comparison.changes:
            outcome, *figures = (getattr(change, name) for name in _CHANGE)
            yield *_cell(change.cell), _text(outcome), *figures
        return
    yield *_CELL, 'round', 'value'
    for series in result.series:
        start = _cell(series.cell)
        for sample in series.samples:
            yield *start, sample.round, sample.value


def _cell(cell: model.Cell) -> Sequence[object]:
    names = (cell.case, cell.path, cell.measure.name, cell.measure.unit)
    case, path, measure, unit = map(_text, names)
    return case, path, cell.concurrency, measure, unit


def _text(value: str) -> str:
    """Keep a spreadsheet from taking it for a formula."""
    text = notation.as_text(value)
    return f"'{text}" if text.lstrip().startswith(tuple('=+-@')) else text
