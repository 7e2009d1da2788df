# SPDX-License-Identifier: Apache-2.0
"""Sorts imported runs into cases, with the repeats of a test as rounds."""

from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses

from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import reading


@dataclasses.dataclass
class _Test:
    """The runs that gave one measure, with the same settings."""

    case: str
    settings: dict[str, str]
    runs: list[reading.Reading]
    files: list[str]


class Pool:
    def __init__(self, case: str | None = None) -> None:
        """Without a ``case`` for all, each file is one of its own."""
        self._case = case
        self._tests: dict[tuple[str, model.Measure], list[_Test]] = {}

    def add(self, file: str, runs: Sequence[reading.Reading]) -> None:
        group = self._case or file
        for run in runs:
            settings = {each.name: each.value for each in run.settings}
            if self._case:
                # Repeats on a cloud have new guests.
                settings.pop('peer', None)
            known = self._tests.setdefault((group, run.measure), [])
            test = next((t for t in known if not _unlike(t, settings)), None)
            if not test:
                if known and self._case:
                    raise reading.MeasurementError(
                        f'no repeat of {known[0].files[0]}, as they differ '
                        f'in {_unlike(known[0], settings)}'
                    )
                case = f'{group} ({len(known) + 1})' if known else group
                known.append(test := _Test(case, settings, [], []))
            test.runs.append(run)
            test.files.append(file)

    @property
    def series(self) -> list[model.Series]:
        found = [series for test in self._all() for series in _series(test)]
        return sorted(found, key=lambda s: s.cell.measure == model.PING_LOSS)

    @property
    def cases(self) -> tuple[model.Case, ...]:
        settings: dict[str, list[model.Setting]] = {}
        for test in self._all():
            measure = test.runs[0].measure.name
            settings.setdefault(test.case, []).extend(
                model.Setting(f'{measure}.{name}', value)
                for name, value in test.settings.items()
            )
        return tuple(model.Case(k, tuple(v)) for k, v in settings.items())

    def _all(self) -> Iterator[_Test]:
        return (test for tests in self._tests.values() for test in tests)


def _unlike(test: _Test, settings: dict[str, str]) -> str:
    """Name the settings that differ. Formats do not all record the same."""
    names = (test.settings.keys() & settings.keys()) | {'reverse'}
    return ', '.join(
        f'{name} ({test.settings.get(name)} and {settings.get(name)})'
        for name in sorted(names)
        if not model.is_same_value(test.settings.get(name), settings.get(name))
    )


def _series(test: _Test) -> Iterator[model.Series]:
    first = test.runs[0]
    values = [run.value for run in test.runs]
    losses = [r.loss_percent for r in test.runs if r.loss_percent is not None]
    notes = list(dict.fromkeys(run.note for run in test.runs))
    if losses and len(notes) > 1:
        # Each ping has counts of its own, and they would fill the screen.
        low, high = map(notation.figure, (min(losses), max(losses)))
        notes = [f'{low}% lost' if low == high else f'{low} to {high}% lost']
    if len(values) > 1:
        low, high = map(notation.figure, (min(values), max(values)))
        notes.insert(0, f'median of {len(values)} runs, {low} to {high}')
    source = model.Source(
        ', '.join(dict.fromkeys(test.files)),
        first.tool,
        '; '.join(filter(None, notes)),
    )
    for measure, each in ((first.measure, values), (model.PING_LOSS, losses)):
        if each:
            samples = (model.Sample(n, v) for n, v in enumerate(each, 1))
            cell = model.Cell(test.case, '', measure)
            yield model.Series(cell, tuple(samples), source)
