# SPDX-License-Identifier: Apache-2.0
"""Writes a result's reports. To add a format, add it to FORMATS."""

from collections.abc import Iterable
import pathlib
import pkgutil

from os_vif_internalport.bench.results import folder
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import store

#: Each returns its files' contents by name, the first of which is also in
#: folder.REPORTS. They load late: plotting is slow.
FORMATS = {
    'html': f'{__package__}.pages:html',
    'rst': f'{__package__}.pages:rst',
    'junit': f'{__package__}.junit:render',
    'csv': f'{__package__}.sheet:render',
}
_USUAL = ('html', 'junit')


def publish(result: model.Result, directory: pathlib.Path) -> list[str]:
    """Write a new result and its usual reports. Return what to tell a user."""
    with store.writing(directory):
        written = store.put(result, directory)
        try:
            reports = _put(result, directory, _USUAL)
        except OSError as error:
            raise store.ResultFileError(
                f'{written}, but no report: {error.strerror}'
            ) from error
    return [str(written), *(f'Wrote {path}' for path in reports)]


def write(
    result: model.Result,
    directory: pathlib.Path,
    formats: Iterable[str] = _USUAL,
) -> list[pathlib.Path]:
    """Write the reports of a saved result. Return each format's main file."""
    with store.writing(directory):
        beside = directory / folder.RESULT
        if beside.is_file() and store.read(beside) != result:
            raise store.ResultFileError(
                f'{beside} is another result, and these reports would be '
                'taken for its own: name another directory with --output'
            )
        return _put(result, directory, formats)


def _put(
    result: model.Result, directory: pathlib.Path, formats: Iterable[str]
) -> list[pathlib.Path]:
    made = [pkgutil.resolve_name(FORMATS[kind])(result) for kind in formats]
    files = {name: content for each in made for name, content in each.items()}
    with folder.replacing(directory, files):
        return [directory / next(iter(each)) for each in made]
