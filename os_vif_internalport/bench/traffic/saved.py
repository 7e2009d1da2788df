# SPDX-License-Identifier: Apache-2.0

"""Make a result from the saved output of traffic tools, or of Rally."""

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import itertools
import json
import pathlib
import re

import charset_normalizer

from os_vif_internalport.bench.results import decoding
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import rally
from os_vif_internalport.bench.traffic import iperf2
from os_vif_internalport.bench.traffic import iperf3_json
from os_vif_internalport.bench.traffic import iperf3_text
from os_vif_internalport.bench.traffic import ping
from os_vif_internalport.bench.traffic import reading

MAX_MIB = 32
MAX_RALLY_MIB = 256

# JSON comes first, since it can quote the server's text.
_FORMATS = (iperf3_json, iperf3_text, iperf2, ping)
_COLOUR = re.compile(r'\x1b\[[0-9;]*[mK]')


class BadFilesError(Exception):
    """Some files gave no figure. The message has a line for each."""


def parse(text: str) -> reading.Reading:
    """Read the output of whichever tool wrote ``text``."""
    # Old figures come out of terminal logs and wiki pages.
    text = _COLOUR.sub('', text).replace('\N{NO-BREAK SPACE}', ' ')
    if not text.strip():
        raise reading.MeasurementError('empty')
    for candidate in _FORMATS:
        if candidate.recognises(text):
            if candidate is not ping and ping.recognises(text):
                raise reading.several_runs()
            found: reading.Reading = candidate.parse(text)
            return found
    raise reading.MeasurementError(
        'not the output of iperf3, iperf 2 or ping, nor of "rally task '
        'report --json"'
    )


def import_files(
    names: Iterable[str], settings_files: Sequence[str] = ()
) -> model.Result:
    """Return the figures of all the files, unless any of them is bad."""
    series, settings = [], []
    faults: list[str] = []
    reports = rally.Reports()
    for name in dict.fromkeys(names):
        with _noting(name, faults):
            text = _read(pathlib.Path(name))
            if rally.recognises(text):
                reports.add(name, text)
            else:
                series.append(_series(name, parse(text)))
    for name in settings_files:
        with _noting(name, faults):
            # Several hosts are told apart by the names of their files.
            host = f'{pathlib.Path(name).stem}.' * (len(settings_files) > 1)
            settings += [
                model.Setting(host + each.name, each.value)
                for each in _settings(_read(pathlib.Path(name)))
            ]
    if faults:
        raise BadFilesError('\n'.join(faults))
    return model.Result(
        command='import',
        # So that a report that is imported again is exported only once.
        created=min(reports.starts, default=model.now()),
        partial=reports.is_partial,
        series=(*series, *reports.series),
        checks=tuple(reports.checks),
        settings=(
            *settings,
            *itertools.starmap(model.Setting, reports.settings.items()),
        ),
    )


@contextlib.contextmanager
def _noting(name: str, faults: list[str]) -> Iterator[None]:
    try:
        yield
    except (reading.MeasurementError, rally.ReportError) as exc:
        faults.append(' '.join(f'{name}: {exc}'.splitlines()))


def _settings(text: str) -> tuple[model.Setting, ...]:
    try:
        return decoding.decode(
            tuple[model.Setting, ...], json.loads(text), 'it'
        )
    except (ValueError, RecursionError) as exc:
        raise reading.MeasurementError(
            f'not the output of "internalport settings -f json": {exc}'
        ) from exc


def _read(path: pathlib.Path) -> str:
    try:
        with path.open('rb') as stream:
            start = stream.read(4096)
            mib = MAX_RALLY_MIB if b'"rally_version"' in start else MAX_MIB
            # Bounded, because a pipe has no size to ask for.
            content = start + stream.read(mib * 2**20)
    except OSError as exc:
        raise reading.MeasurementError(exc.strerror) from exc
    if len(content) > mib * 2**20:
        raise reading.MeasurementError(f'over the limit of {mib} MiB')
    text = charset_normalizer.from_bytes(content).best()
    if text is None:
        raise reading.MeasurementError('not the output of a tool: not text')
    return re.sub(r'\r\n?', '\n', str(text))


def _series(name: str, found: reading.Reading) -> model.Series:
    return model.Series(
        model.Cell(case=name, path='', measure=found.measure),
        (model.Sample(round=1, value=found.value),),
        model.Source(name, found.tool, found.note),
    )
