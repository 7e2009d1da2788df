# SPDX-License-Identifier: Apache-2.0
"""Prints rows as they come. cliff's table and JSON would hold them all."""

from __future__ import annotations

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


def line(widths: Mapping[str, int], row: Sequence[object]) -> str:
    """A cell that is too wide pushes the rest of its line along."""
    cells = ['-' if each is None else str(each) for each in row]
    return ' '.join(map(str.ljust, cells, widths.values())).rstrip() + '\n'


def table(
    out: TextIO, widths: Mapping[str, int], rows: Iterable[Sequence[object]]
) -> None:
    for row in itertools.chain([list(widths)], rows):
        out.write(line(widths, row))


def json_list(
    out: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    labels, start = origin.labels(), ''
    objects = (dict(zip(columns, row), **labels) for row in rows)
    out.write('[')
    while some := list(itertools.islice(objects, _AT_ONCE)):
        out.write(start + json.dumps(some)[1:-1])
        start = ',\n'
    out.write(']\n')
