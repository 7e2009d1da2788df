# SPDX-License-Identifier: Apache-2.0

"""Read and write ``result.json``."""

import dataclasses
import datetime
import itertools
import json
import os
import pathlib

from os_vif_internalport.bench.results import decoding
from os_vif_internalport.bench.results import model

FILE_NAME = 'result.json'
FORMAT = 'internalport-bench-result'
VERSION = 2
MAX_BYTES = 256 * 2**20


class ResultFileError(Exception):
    """A result could not be read or written."""


def dumps(result: model.Result) -> str:
    document = {'format': FORMAT, 'version': VERSION}
    document.update(dataclasses.asdict(result))
    return json.dumps(document, indent=1, default=datetime.datetime.isoformat)


def loads(text: str) -> model.Result:
    try:
        document = json.loads(text)
        _take_header(document)
        # A file without its date must not get today's.
        document.setdefault('created', None)
        return decoding.decode(model.Result, document, 'result')
    except (ValueError, OverflowError, RecursionError) as exc:
        raise ResultFileError(f'damaged: {exc}') from exc


def _take_header(document: object) -> None:
    if not isinstance(document, dict) or document.pop('format', '') != FORMAT:
        raise ResultFileError('not a result of internalport-bench')
    version = document.pop('version', None)
    if type(version) is not int or version < 1:
        raise ValueError(f'there is no format version {version!r:.20}')
    if version > VERSION:
        raise ResultFileError(
            f'format version {version} is newer than this program reads '
            f'({VERSION}): upgrade os-vif-internalport'
        )


def read(path: pathlib.Path) -> model.Result:
    """Read a result file, or the one in a directory."""
    try:
        if path.is_dir():
            path /= FILE_NAME
        if path.stat().st_size > MAX_BYTES:
            raise ResultFileError(f'larger than {MAX_BYTES >> 20} MiB')
        return loads(path.read_text(encoding='utf-8-sig'))
    except OSError as exc:
        raise ResultFileError(f'{path}: {exc.strerror}') from exc
    except UnicodeDecodeError as exc:
        raise ResultFileError(f'{path}: damaged: not UTF-8') from exc
    except ResultFileError as exc:
        raise ResultFileError(f'{path}: {exc}') from exc


@dataclasses.dataclass(frozen=True)
class Written:
    """Where a result went, and where the one before it is now."""

    path: pathlib.Path
    previous: pathlib.Path | None

    def __str__(self) -> str:
        kept = f'; the one before is {self.previous}' if self.previous else ''
        return f'Wrote {self.path}{kept}'


def write(result: model.Result, directory: pathlib.Path) -> Written:
    """Write ``result.json`` whole or not at all, keeping an earlier one."""
    path = directory / FILE_NAME
    draft = directory / f'.{FILE_NAME}.{os.getpid()}'
    try:
        directory.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open('w', encoding='utf-8') as stream:
                print(dumps(result), file=stream, flush=True)
                os.fsync(stream.fileno())
            previous = _set_aside(path) if path.is_file() else None
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as exc:
        raise ResultFileError(f'cannot write {path}: {exc.strerror}') from exc
    return Written(path, previous)


def _set_aside(path: pathlib.Path) -> pathlib.Path:
    names = (path.with_suffix(f'.{n}.json') for n in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))
