# SPDX-License-Identifier: Apache-2.0
"""Run the programs that the lab is built from."""

from __future__ import annotations

from collections.abc import Mapping
import os
import pathlib
import shlex
import shutil
import subprocess

from os_vif_internalport.bench.lab.sandbox import errors


def require(*names: str) -> None:
    """Name every missing program at once, before any work is done."""
    missing = [name for name in names if not shutil.which(name)]
    if missing:
        raise errors.LabError(
            f'the lab needs {", ".join(missing)}, not found on PATH; '
            'in a clone, "tools/install lab" installs what it needs'
        )


def run(
    *argv: str | os.PathLike[str],
    stdin: str = '',
    env: Mapping[str, str] | None = None,
    cwd: pathlib.Path | None = None,
) -> str:
    """Return what a program prints, or raise with its complaint."""
    command = [os.fspath(word) for word in argv]
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            text=True,
            env=env,
            cwd=cwd,
        )
    except OSError as error:
        raise errors.LabError(f'{command[0]}: {error.strerror}') from error
    if done.returncode:
        raise errors.LabError(
            f'"{shlex.join(command)}" exited with {done.returncode}: '
            f'{done.stderr.strip() or done.stdout.strip()}'
        )
    return done.stdout.strip()


def ip(*commands: str, namespace: str | None = None) -> None:
    """Run ip(8) commands in one process: processes are dear in the VM."""
    where = ['-netns', namespace] if namespace else []
    run('ip', *where, '-batch', '-', stdin='\n'.join(commands) + '\n')
