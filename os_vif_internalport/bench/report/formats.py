# SPDX-License-Identifier: Apache-2.0
"""Writes a result's reports. To add a format, add it to FORMATS."""

from collections.abc import Iterable
import pathlib
import pkgutil

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import store

#: Each returns its files' contents by name. They load late: plotting is slow.
FORMATS = {
    'html': f'{__package__}.pages:html',
    'rst': f'{__package__}.pages:rst',
    'junit': f'{__package__}.junit:render',
    'csv': f'{__package__}.sheet:render',
}


def write(
    result: model.Result,
    directory: pathlib.Path,
    formats: Iterable[str] = ('html', 'junit'),
) -> list[pathlib.Path]:
    """Return the main file of each format."""
    written = []
    for kind in formats:
        files = pkgutil.resolve_name(FORMATS[kind])(result)
        for name, content in files.items():
            path = directory / name
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            except OSError as error:
                raise store.ResultFileError(
                    f'cannot write {path}: {error.strerror}'
                ) from error
        written.append(directory / next(iter(files)))
    return written
