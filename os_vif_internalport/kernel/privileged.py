# SPDX-License-Identifier: Apache-2.0
"""The privsep daemon, in which all that takes privilege runs."""

from __future__ import annotations

from collections.abc import Callable
import errno
import functools
import subprocess
from typing import Any
from typing import cast
from typing import TypeVar

from oslo_privsep import capabilities
from oslo_privsep import priv_context

F = TypeVar('F', bound=Callable[..., Any])

context = priv_context.PrivContext(
    'os_vif_internalport',
    cfg_section='os_vif_internalport_privileged',
    pypath=f'{__name__}.context',
    capabilities=[capabilities.CAP_NET_ADMIN],
)

TIMEOUT_S = 120


def entrypoint(function: F) -> F:
    """Run a function in the daemon. Whatever it raises becomes an OSError.

    privsep makes an exception anew from its arguments, which fails for many.
    """

    @functools.wraps(function)
    def readable(*args: Any) -> Any:
        try:
            return function(*args)
        except Exception as error:
            if isinstance(error, OSError) and error.errno and error.strerror:
                where = f'{error.filename}: ' if error.filename else ''
                raise OSError(error.errno, where + error.strerror) from None
            raise OSError(errno.EIO, str(error) or repr(error)) from None

    return cast(F, context.entrypoint(readable))


@entrypoint
def ping() -> None:
    """Return once the daemon answers."""


def run(*argv: str, stdin: str = '', timeout_s: float = TIMEOUT_S) -> str:
    """Run a program, from inside the daemon."""
    done = subprocess.run(
        argv,
        input=stdin,
        capture_output=True,
        encoding='utf-8',
        errors='replace',
        timeout=timeout_s,
    )
    if done.returncode:
        raise OSError(errno.EIO, f'{argv[0]}: {done.stderr.strip()}')
    return done.stdout
