# SPDX-License-Identifier: Apache-2.0

"""Read and write ``result.json``."""

from collections.abc import Iterator
import contextlib
import dataclasses
import datetime
import json
import pathlib

from os_vif_internalport.bench.results import decoding
from os_vif_internalport.bench.results import folder
from os_vif_internalport.bench.results import model

FORMAT = 'internalport-bench-result'
VERSION = 3
MAX_BYTES = 256 * 2**20


class ResultFileError(Exception):
    """A result could not be read or written."""


def dumps(result: model.Result) -> str:
    document = {'format': FORMAT, 'version': VERSION}
    document.update(dataclasses.asdict(result))
    return json.dumps(document, indent=1, default=datetime.datetime.isoformat)


def loads(text: str | bytes) -> model.Result:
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
            path /= folder.RESULT
        if path.stat().st_size > MAX_BYTES:
            raise ResultFileError(f'larger than {MAX_BYTES >> 20} MiB')
        return loads(path.read_bytes())
    except OSError as exc:
        raise ResultFileError(f'{path}: {exc.strerror}') from exc
    except ResultFileError as exc:
        raise ResultFileError(f'{path}: {exc}') from exc


@dataclasses.dataclass(frozen=True)
class Written:
    """Where a result went, and where the one before and its reports are."""

    path: pathlib.Path
    earlier: tuple[pathlib.Path, ...]

    def __str__(self) -> str:
        names = ', '.join(each.name for each in reversed(self.earlier))
        kept = f'; what was there before is now {names}' if names else ''
        return f'Wrote {self.path}{kept}'


def write(result: model.Result, directory: pathlib.Path) -> Written:
    """Write ``result.json`` whole or not at all, keeping an earlier one."""
    with writing(directory):
        return put(result, directory)


@contextlib.contextmanager
def writing(directory: pathlib.Path) -> Iterator[None]:
    """Be the only writer in a directory."""
    try:
        with folder.locked(directory):
            yield
    except OSError as exc:
        raise ResultFileError(
            f'cannot write to {directory}: {exc.strerror}'
        ) from exc


def put(result: model.Result, directory: pathlib.Path) -> Written:
    """As ``write``, for a caller that is ``writing`` already."""
    content = f'{dumps(result)}\n'.encode()
    with folder.replacing(directory, {folder.RESULT: content}):
        earlier = folder.set_aside(directory)
    return Written(directory / folder.RESULT, tuple(earlier))
