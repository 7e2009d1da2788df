# SPDX-License-Identifier: Apache-2.0

"""Paired, shuffled rounds."""

from collections.abc import Callable
from collections.abc import Hashable
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses
import random
from typing import TypeVar

from os_vif_internalport.bench.results import model

_T = TypeVar('_T')


@dataclasses.dataclass(frozen=True)
class Progress:
    """A measurement that has just finished: number ``done`` of ``total``."""

    cell: model.Cell
    sample: model.Sample
    done: int
    total: int


def _rivals(cell: model.Cell) -> Hashable:
    # Back to back, cells that will be compared meet the same conditions.
    return cell.path, cell.measure


def run(
    cells: Sequence[model.Cell],
    measure: Callable[[model.Cell], float],
    method: model.Method,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    *,
    block: Callable[[model.Cell], Hashable] = _rivals,
    is_wanted: Callable[[model.Cell], bool] = lambda cell: True,
) -> tuple[model.Series, ...]:
    """Measure every cell once a round, and return a series for each.

    Cells of one ``block`` run back to back. A cell is passed over once it is
    no longer wanted.

    An exception from ``measure`` ends the run, with a note that names the
    cell. By then ``on_progress`` has seen every finished sample.
    """
    if len(set(cells)) < len(cells):
        raise ValueError('a cell is listed twice')
    samples: dict[model.Cell, list[model.Sample]] = {c: [] for c in cells}
    total = len(cells) * method.rounds
    for done, (number, cell) in enumerate(schedule(cells, method, block), 1):
        if not is_wanted(cell):
            continue
        try:
            sample = model.Sample(number, measure(cell))
        except Exception as exc:
            exc.add_note(
                f'while measuring {cell.measure.name} for {cell.case}, '
                f'{cell.path}, in round {number}'
            )
            raise
        samples[cell].append(sample)
        on_progress(Progress(cell, sample, done, total))
    return tuple(model.Series(cell, tuple(samples[cell])) for cell in cells)


def schedule(
    cells: Iterable[_T], method: model.Method, block: Callable[[_T], Hashable]
) -> Iterator[tuple[int, _T]]:
    """Yield each round's number with each cell, block by block."""
    blocks: dict[Hashable, list[_T]] = {}
    for cell in cells:
        blocks.setdefault(block(cell), []).append(cell)
    groups = list(blocks.values())
    # The order changes, so that no cell is always first.
    shuffler = random.Random(method.seed)
    for number in range(1, method.rounds + 1):
        for group in shuffler.sample(groups, len(groups)):
            for cell in shuffler.sample(group, len(group)):
                yield number, cell
