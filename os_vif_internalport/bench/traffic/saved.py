# SPDX-License-Identifier: Apache-2.0

"""Make a result from the saved output of traffic tools, or of Rally."""

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import itertools
import json
import os
import pathlib
import re

import charset_normalizer

from os_vif_internalport.bench.results import decoding
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import rally
from os_vif_internalport.bench.results import rally_files
from os_vif_internalport.bench.traffic import iperf2
from os_vif_internalport.bench.traffic import iperf3_json
from os_vif_internalport.bench.traffic import iperf3_text
from os_vif_internalport.bench.traffic import netperf
from os_vif_internalport.bench.traffic import ping
from os_vif_internalport.bench.traffic import pooling
from os_vif_internalport.bench.traffic import reading

MAX_MIB = 32
MAX_RALLY_MIB = 256

# JSON comes first, since it can quote the server's text.
_FORMATS = (iperf3_json, iperf3_text, iperf2, netperf, ping)
# What begins or ends a run in each of them, and is in none of the others.
_RUNS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r'"test_start"',
        r'^[^"\n]{0,60}(?:Connecting to host|Accepted connection from) ',
        r'Client connecting to |Server listening on (?:TCP|UDP)|^\d{14}[.,]',
        r' TEST from ',
        r'min/avg/max(?:/[\w-]+)? =|packets transmitted|^Pinging |'
        + ping.WINDOWS_COUNTS.pattern,
    )
]
_ENCODING = (
    ', or its encoding was not recognised: save it as UTF-8 with a byte-order '
    'mark'
)
_COLOUR = re.compile(r'\x1b\[[0-9;]*[mK]')


class BadFilesError(Exception):
    """Some files gave no figure. The message has a line for each."""


def readings(text: str) -> list[reading.Reading]:
    """Read each run and direction, whichever tool wrote ``text``."""
    # Old figures come out of terminal logs and wiki pages.
    text = _COLOUR.sub('', text).replace('\N{NO-BREAK SPACE}', ' ')
    if not text.strip():
        raise reading.MeasurementError('empty')
    text = iperf3_text.without_echo(text)
    tools = [each for each in _FORMATS if each.recognises(text)]
    if not tools:
        raise reading.MeasurementError(
            'not the output of iperf3, iperf 2, netperf, ping or Rally'
            + ('' if text.isascii() else _ENCODING)
        )
    if sum(bool(run.search(text)) for run in _RUNS) > 1:
        raise reading.MeasurementError(
            'holds more than one run, of different tools or formats: save '
            'each in a file of its own'
        )
    found: list[reading.Reading] = tools[0].readings(text)
    return found


def import_files(
    names: Iterable[str],
    settings_files: Sequence[str] = (),
    case: str | None = None,
) -> model.Result:
    """Return the figures of all the files, unless any of them is bad.

    :param case: makes the traffic tools' runs rounds of this one case.
    """
    settings = []
    faults: list[str] = []
    pool, reports = pooling.Pool(case), rally.Reports()
    for name in dict.fromkeys(names):
        with _noting(name, faults):
            text = _text(_read(pathlib.Path(name)))
            if rally_files.recognises(text):
                reports.add(name, text)
            else:
                pool.add(name, readings(text))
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
        series=(*pool.series, *reports.series),
        cases=pool.cases,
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
    except MemoryError:
        faults.append(f'{name}: there is not enough memory to read it')


def _settings(content: bytes) -> tuple[model.Setting, ...]:
    try:
        return decoding.decode(
            tuple[model.Setting, ...], json.loads(content), 'it'
        )
    except (ValueError, RecursionError) as exc:
        raise reading.MeasurementError(
            f'not the output of "internalport settings -f json": {exc}'
        ) from exc


def _read(path: pathlib.Path) -> bytes:
    try:
        with path.open('rb') as stream:
            content = stream.read(4096)
            # Without its zeros, UTF-16 has the same letters.
            start = content.replace(b'\0', b'').decode('latin-1')
            is_rally = rally_files.recognises(start)
            mib = MAX_RALLY_MIB if is_rally else MAX_MIB
            size = os.fstat(stream.fileno()).st_size
            if size <= mib * 2**20:
                # Bounded, because a pipe has no size to ask for.
                content += stream.read(size or mib * 2**20)
    except OSError as exc:
        raise reading.MeasurementError(exc.strerror) from exc
    if max(size, len(content)) > mib * 2**20:
        raise reading.MeasurementError(f'over the limit of {mib} MiB')
    return content


def _text(content: bytes) -> str:
    text = charset_normalizer.from_bytes(content).best()
    if text is None:
        raise reading.MeasurementError(f'not the output of a tool{_ENCODING}')
    return str(text).replace('\r\n', '\n').replace('\r', '\n')
