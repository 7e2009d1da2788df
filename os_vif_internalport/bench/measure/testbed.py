# SPDX-License-Identifier: Apache-2.0

"""What a measurement needs from a test bed."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
from typing import Protocol

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.traffic import endpoint


@dataclasses.dataclass(frozen=True)
class Abilities:
    """What a test bed can do. A scenario that asks for more is refused."""

    name: str
    #: The availability zone of each host, or '' for any.
    zones: Mapping[str, str]
    #: The axes of the matrix that it can vary.
    axes: tuple[str, ...]
    #: The links and firewalls that it compares, unless told otherwise.
    wirings: Sequence[tuple[str, str]]
    #: Why it cannot run a study, if it cannot.
    objection: Callable[[study.Study], str | None] = lambda plan: None
    #: Of a bed whose network is given: for a scenario that has none.
    deployment: Mapping[str, object] | None = None


class TestBed(Protocol):
    """A study's endpoints, once they are placed."""

    @property
    def is_slow_to_switch(self) -> bool:
        """Whether a change of case takes long, as a conversion does."""

    def use(
        self, case: study.Case, test: study.Test
    ) -> contextlib.AbstractContextManager[Sequence[endpoint.Pair]]:
        """Switch to a case for one measurement: a pair for each placement."""


@dataclasses.dataclass
class SameEndpoints:
    """A test bed whose pairs stay, while ``switch`` changes their link."""

    #: For each path.
    pairs: Mapping[str, Sequence[endpoint.Pair]]
    switch: Callable[[str], None] = lambda link: None
    is_slow_to_switch: bool = True
    _link: str | None = None

    @contextlib.contextmanager
    def use(
        self, case: study.Case, test: study.Test
    ) -> Iterator[Sequence[endpoint.Pair]]:
        if case.link != self._link:
            self.switch(case.link)
            self._link = case.link
        yield self.pairs[test.path]
