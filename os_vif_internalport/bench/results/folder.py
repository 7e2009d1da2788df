# SPDX-License-Identifier: Apache-2.0
"""An output directory, which may be reused, shared, or on a full disk."""

from collections.abc import Iterator
from collections.abc import Mapping
import contextlib
import fcntl
import itertools
import os
import pathlib

RESULT = 'result.json'
#: The main file of each format of report.
REPORTS = ('report.html', 'report.rst', 'junit.xml', 'report.csv')


@contextlib.contextmanager
def locked(directory: pathlib.Path) -> Iterator[None]:
    """Make the directory, and wait until no other command writes there."""
    directory.mkdir(parents=True, exist_ok=True)
    handle = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


@contextlib.contextmanager
def replacing(
    directory: pathlib.Path, files: Mapping[str, bytes]
) -> Iterator[None]:
    """Put all the files in place or none, once the block has run."""
    drafts: dict[pathlib.Path, pathlib.Path] = {}
    try:
        for name, content in files.items():
            path = directory / name
            path.parent.mkdir(exist_ok=True)
            drafts[path] = path.with_name(f'.{path.name}.{os.getpid()}')
            with drafts[path].open('wb') as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
        yield
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def set_aside(directory: pathlib.Path) -> list[pathlib.Path]:
    """Give the result and its reports a free number. Return the new paths."""

    def names(number: int) -> dict[str, str]:
        # A CI server that collects *.xml must not find the old verdict.
        reports = {name: f'{name}.{number}' for name in REPORTS}
        return reports | {RESULT: f'result.{number}.json'}

    free = next(
        each
        for each in map(names, itertools.count(1))
        if not any((directory / name).exists() for name in each.values())
    )
    # The reports go first, so that no crash leaves them without their result.
    return [
        (directory / old).rename(directory / new)
        for old, new in free.items()
        if (directory / old).is_file()
    ]
