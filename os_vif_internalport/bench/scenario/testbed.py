# SPDX-License-Identifier: Apache-2.0

"""What a measurement needs from a test bed."""

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
from typing import Protocol

from os_vif_internalport.bench.scenario import study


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

    @property
    def address(self) -> str:
        """The IP address at which the other end reaches this one."""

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


@dataclasses.dataclass(frozen=True)
class Abilities:
    """What a test bed can do. A scenario that asks for more is refused."""

    name: str
    #: The availability zone of each host.
    zones: Mapping[str, str]
    #: The axes of the matrix that it can vary.
    axes: tuple[str, ...]
    #: The links and firewalls that it compares, unless told otherwise.
    wirings: Sequence[tuple[str, str]]
    #: Why it cannot run a study, if it cannot.
    objection: Callable[[study.Study], str | None] = lambda plan: None


class TestBed(Protocol):
    """A study's endpoints, once they are placed."""

    @property
    def is_slow_to_switch(self) -> bool:
        """Whether a change of case takes long, as a conversion does."""

    def use(
        self, case: study.Case, test: study.Test
    ) -> contextlib.AbstractContextManager[Sequence[Pair]]:
        """Switch to a case for one measurement: a pair for each seat."""
