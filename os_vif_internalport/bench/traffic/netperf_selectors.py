# SPDX-License-Identifier: Apache-2.0
"""The values that netperf prints for its output selectors: -o, -O and -k."""

from collections.abc import Sequence
import csv
import itertools
import re

from os_vif_internalport.bench.traffic import reading

#: The selectors that a figure is made from, by their headings.
_SELECTORS = {
    'Throughput': 'THROUGHPUT',
    'Throughput Units': 'THROUGHPUT_UNITS',
    'Elapsed Time (sec)': 'ELAPSED_TIME',
    'Local Send Size': 'LOCAL_SEND_SIZE',
    'Local Send Calls': 'LOCAL_SEND_CALLS',
    'Remote Recv Calls': 'REMOTE_RECV_CALLS',
}
_KEYWORD = re.compile(r'^[ \t]*([A-Z_]+)=(.*)', re.MULTILINE)
_NUMBER = re.compile(r'\d+(?:[.,]\d\d?)?')
_FIGURES = re.compile(r'[\d\s]')
_HEADING_LINES = 4

_Pairs = list[tuple[str, str]]


class Selected:
    """What one run printed after its banner."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._values: dict[str, str] = {}
        lines = text.splitlines()
        for name, value in [
            (name, value.strip()) for name, value in _KEYWORD.findall(text)
        ] + (_of_columns(lines) or _of_csv(list(filter(str.strip, lines)))):
            is_used = name in _SELECTORS.values()
            if is_used and self._values.setdefault(name, value) != value:
                raise reading.several_runs()

    def __contains__(self, selector: str) -> bool:
        return selector in self._values

    def __getitem__(self, selector: str) -> str:
        return self._values[selector]

    def require(self, *selectors: str) -> None:
        if missing := [each for each in selectors if each not in self]:
            raise reading.MeasurementError(
                f'has no {" and no ".join(missing)}: it is cut off, or needs '
                f'the output selectors "-- -o {",".join(selectors)}"'
            )

    def number(self, selector: str) -> float:
        value = self[selector]
        # Where the text ends with it, only two decimals show that it is whole.
        if self._text.endswith(value) and value[-3:-2] != '.':
            raise reading.MeasurementError(
                f'may be cut off: {selector} is {value!r}, with no line end '
                'after it. Add one if that is the whole figure'
            )
        if not _NUMBER.fullmatch(value):
            raise reading.MeasurementError(f'damaged: {selector} is {value!r}')
        return float(value.replace(',', '.'))


def _of_csv(lines: Sequence[str]) -> _Pairs:
    """Read -o, also with a spreadsheet's separators."""
    for at, mark in itertools.product(range(len(lines) - 1), ';\t,'):
        headings = _cells(lines[at], mark)
        if _SELECTORS.keys().isdisjoint(headings):
            continue
        row, *rest = lines[at + 1 :]
        _require_last(row, rest)
        if len(cells := _cells(row, mark)) != len(headings):
            raise reading.MeasurementError(
                f'cut off or damaged: {len(headings)} headings stand over '
                f'{row.strip()!r}'
            )
        return _named(headings, cells)
    return []


def _cells(line: str, mark: str) -> list[str]:
    try:
        [cells] = csv.reader([line.strip()], delimiter=mark)
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _require_last(row: str, rest: Sequence[str]) -> None:
    """With -P 0, a further run adds a row, and not what test it is of."""
    if _FIGURES.sub('', row) in (
        _FIGURES.sub('', r) for r in rest if r.strip()
    ):
        raise reading.several_runs()


def _of_columns(lines: Sequence[str]) -> _Pairs:
    """Read -O, in which each value starts where its heading does."""
    for at in range(len(lines) - _HEADING_LINES):
        if not lines[at].lstrip()[:1].isupper():
            continue
        *above, row = lines[at : at + _HEADING_LINES + 1]
        starts = [word.start() for word in re.finditer(r'\S+', above[0])]
        # Where the spacing was lost, a column would hold part of a value.
        if not row.strip() or any(
            start and row[start - 1 : start].strip() for start in starts
        ):
            continue
        columns = list(map(slice, starts, [*starts[1:], None]))
        headings = [
            ' '.join(' '.join(line[column] for line in above).split())
            for column in columns
        ]
        if found := _named(headings, [row[c].strip() for c in columns]):
            _require_last(row, lines[at + _HEADING_LINES + 1 :])
            return found
    return []


def _named(headings: Sequence[str], values: Sequence[str]) -> _Pairs:
    return [
        (_SELECTORS[heading], value)
        for heading, value in zip(headings, values, strict=True)
        if heading in _SELECTORS
    ]
