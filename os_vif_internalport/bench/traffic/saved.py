# SPDX-License-Identifier: Apache-2.0

"""Make a result from the saved output of traffic tools."""

from collections.abc import Iterable
import pathlib
import re

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import iperf2
from os_vif_internalport.bench.traffic import iperf3_json
from os_vif_internalport.bench.traffic import iperf3_text
from os_vif_internalport.bench.traffic import ping
from os_vif_internalport.bench.traffic import reading

MAX_MIB = 32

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
        'not the output of iperf3, iperf 2 or ping, saved as UTF-8'
    )


def import_files(names: Iterable[str]) -> model.Result:
    """Return one series for each file, unless any of them is bad."""
    series, faults = [], []
    for name in dict.fromkeys(names):
        try:
            series.append(_series(name, parse(_read(pathlib.Path(name)))))
        except reading.MeasurementError as exc:
            faults.append(' '.join(f'{name}: {exc}'.splitlines()))
    if faults:
        raise BadFilesError('\n'.join(faults))
    return model.Result(command='import', series=tuple(series))


def _read(path: pathlib.Path) -> str:
    limit = MAX_MIB * 2**20
    try:
        with path.open(encoding='utf-8-sig', errors='replace') as stream:
            # Bounded, because a pipe has no size to ask for.
            text = stream.read(limit + 1)
    except OSError as exc:
        raise reading.MeasurementError(exc.strerror) from exc
    if len(text) > limit:
        raise reading.MeasurementError(f'over the limit of {MAX_MIB} MiB')
    return text


def _series(name: str, found: reading.Reading) -> model.Series:
    return model.Series(
        model.Cell(case=name, path='', measure=found.measure),
        (model.Sample(round=1, value=found.value),),
        model.Source(name, found.tool, found.note),
    )
