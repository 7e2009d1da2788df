# SPDX-License-Identifier: Apache-2.0
"""Show how far a run is: a bar on a terminal, and lines elsewhere."""

from typing import Self
from typing import TextIO

from rich import console
from rich import progress

from os_vif_internalport.bench.lab import plan
from os_vif_internalport.bench.report import notation


class Display:
    def __init__(
        self, work: plan.Plan | plan.StudyPlan, stream: TextIO
    ) -> None:
        self._clock = work.clock
        self._total = work.measurements
        self._done = 0
        self._out = console.Console(file=stream, highlight=False)
        self._bar = progress.Progress(
            progress.TimeElapsedColumn(),
            progress.BarColumn(bar_width=15),
            progress.TextColumn('{task.description}', markup=False),
            console=self._out,
            transient=True,
            refresh_per_second=1,
            disable=not self._out.is_terminal,
        )
        self._task = self._bar.add_task('', total=self._total)

    def __enter__(self) -> Self:
        self._bar.start()
        self._say(
            f'Starting {self._total} measurements, on the {self._clock} clock'
        )
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._bar.stop()

    def show(self, event: plan.Event) -> None:
        if event.building:
            self._say(f'Building {event.building}')
        elif event.measured:
            self._done += 1
            cell = event.measured.cell
            figure = notation.figure(event.measured.samples[0].value)
            self._say(
                f'{self._done}/{self._total} {cell.case} {cell.path}: '
                f'{figure} {cell.measure.unit}'
            )
        elif seen := event.observed:
            self._done += 1
            self._say(
                f'{self._done}/{self._total} {seen.test}, {len(seen.pairs)} '
                f'at once: {seen.case}'
            )

    def _say(self, text: str) -> None:
        line = notation.as_text(text)
        self._bar.update(self._task, completed=self._done, description=line)
        if self._bar.disable:
            self._out.print(line, markup=False, emoji=False, soft_wrap=True)
