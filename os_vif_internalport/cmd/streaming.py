# SPDX-License-Identifier: Apache-2.0
"""Prints rows as they come. cliff's table and JSON would hold them all."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import itertools
import json
from typing import Any
from typing import TextIO

from os_vif_internalport.operate import origin

_AT_ONCE = 1000


def add_format(parser: Any) -> None:
    parser.add_argument(
        '-f', '--format', choices=['table', 'json'], default='table'
    )


def liner(widths: Mapping[str, int]) -> Callable[[Sequence[object]], str]:
    """A cell that is too wide pushes the rest of its line along."""
    form = ' '.join(f'%-{width}s' for width in widths.values()) + '\n'

    def line(row: Sequence[object]) -> str:
        if None in row:
            row = ['-' if each is None else each for each in row]
        return form % tuple(row)

    return line


def table(
    out: TextIO, widths: Mapping[str, int], rows: Iterable[Sequence[object]]
) -> None:
    lines = map(liner(widths), itertools.chain([list(widths)], rows))
    while some := ''.join(itertools.islice(lines, _AT_ONCE)):
        out.write(some)


def json_list(
    out: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    labels, start = origin.labels(), ''
    names, rest = (*columns, *labels), tuple(labels.values())
    objects = (dict(zip(names, (*row, *rest))) for row in rows)
    out.write('[')
    while some := list(itertools.islice(objects, _AT_ONCE)):
        out.write(start + json.dumps(some)[1:-1])
        start = ',\n'
    out.write(']\n')
