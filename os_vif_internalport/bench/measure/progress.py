# SPDX-License-Identifier: Apache-2.0
"""Show how far a run is: a bar on a terminal, and lines elsewhere."""

from typing import Self
from typing import TextIO

from rich import console
from rich import progress

from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.report import notation


class Display:
    def __init__(self, plan: study.Study, stream: TextIO) -> None:
        self._steps, self._total, self._done = plan.steps, plan.measurements, 0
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
        self._say(f'Starting {self._total} measurements')
        return self

    def __exit__(self, *exc_info: object) -> None:
        # An older rich prints an empty line for a bar that it never showed.
        if not self._bar.disable:
            self._bar.stop()

    def show(self, event: rounds.Event) -> None:
        if isinstance(event, str):
            self._say(event)
        elif isinstance(event, rounds.Observation):
            self._done += 1
            step = self._steps[event.step]
            flow = step.test.flows[0]
            values = (pair[flow.stat].value for pair in event.pairs)
            figures = ' and '.join(map(notation.figure, values))
            done = f'{self._done}/{self._total}'
            self._say(f'{done} {step}: {figures} {flow.measure.unit}')

    def _say(self, text: str) -> None:
        line = notation.as_text(text)
        self._bar.update(self._task, completed=self._done, description=line)
        if self._bar.disable:
            self._out.print(line, markup=False, emoji=False, soft_wrap=True)
