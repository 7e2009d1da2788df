# SPDX-License-Identifier: Apache-2.0
"""A result as tables for a terminal or a pipe."""

import shutil
from typing import TextIO

from rich import box
from rich import console
from rich import table
from rich import text

from os_vif_internalport.bench.report import conclusion
from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.report import tables
from os_vif_internalport.bench.results import model

_UNBROKEN = (*tables.NUMBERS, 'Unit', 'Measure', 'Tool', 'Verdict')
# In a log or a pipe, a name that is folded cannot be searched for.
_PIPE_WIDTH = 1000


def console_for(stream: TextIO) -> console.Console:
    width, _ = shutil.get_terminal_size(fallback=(_PIPE_WIDTH, 0))
    return console.Console(
        file=stream, highlight=False, markup=False, width=width
    )


def show(result: model.Result, stream: TextIO) -> None:
    """The verdict comes last, where a terminal leaves it in view."""
    out = console_for(stream)
    for make in (
        *(tables.figures, tables.pairs, tables.percentiles, tables.files),
        *(tables.ratios, tables.checks, tables.changes, tables.differences),
    ):
        if found := make(result):
            out.print(drawn(found), '')
    lines = [*notation.setting(result), *result.notes]
    if result.comparison:
        lines += conclusion.findings(result)
    if result.partial or result.checks or result.comparison:
        lines.append(conclusion.verdict(result))
    for line in lines:
        out.print(text.Text(notation.as_text(line)))


def drawn(found: tables.Table) -> table.Table:
    rows = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in found.headings:
        # Names fold, since cutting one short could make two look alike.
        rows.add_column(
            heading,
            justify='right' if heading in tables.NUMBERS else 'left',
            no_wrap=heading in _UNBROKEN,
            overflow='fold',
        )
    for row in found.rows:
        rows.add_row(
            *(text.Text(c, 'bold red' * (c in tables.ALARMS)) for c in row)
        )
    return rows
