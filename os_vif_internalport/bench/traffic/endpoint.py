# SPDX-License-Identifier: Apache-2.0
"""A place where a traffic tool can be run."""

from collections.abc import Sequence
import contextlib
import dataclasses
from typing import Protocol


class EndpointError(Exception):
    """A command could not be started, or ran out of time."""


@dataclasses.dataclass(frozen=True)
class Completed:
    """A finished command. Its output holds stdout, then stderr."""

    status: int
    output: str


class Background(Protocol):
    """A command that is still running."""

    def wait_for(self, text: str, timeout_s: float) -> None:
        """Return once the command has printed ``text``.

        :raises EndpointError: if it ends or the time runs out first.
        """


class Endpoint(Protocol):
    """One end of a path: a namespace, a guest or a host."""

    def run(self, argv: Sequence[str], timeout_s: float) -> Completed:
        """Run a command to its end, whatever its exit status.

        :raises EndpointError: if it cannot start or the time runs out.
        """

    def start(
        self, argv: Sequence[str]
    ) -> contextlib.AbstractContextManager[Background]:
        """Start a command, and end it when the context is left."""


@dataclasses.dataclass(frozen=True)
class Pair:
    """A client, and the server that it reaches at ``address``, if any."""

    client: Endpoint
    server: Endpoint | None = None
    address: str = ''
