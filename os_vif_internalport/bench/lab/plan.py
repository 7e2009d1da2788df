# SPDX-License-Identifier: Apache-2.0
"""What the lab is asked to measure, and what it says while it does."""

import dataclasses
import json
from typing import Self

from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.measure import play
from os_vif_internalport.bench.measure import study as study_
from os_vif_internalport.bench.results import decoding
from os_vif_internalport.bench.results import model


class _Message:
    """Crosses the lab's boundary as one line of JSON."""

    def encode(self) -> str:
        return json.dumps(self, default=vars, separators=(',', ':'))

    @classmethod
    def decode(cls, line: str) -> Self:
        return decoding.decode(cls, json.loads(line), cls.__name__)


@dataclasses.dataclass(frozen=True)
class Plan(_Message):
    cases: tuple[str, ...]
    paths: tuple[str, ...]
    measures: tuple[model.Measure, ...]
    method: model.Method
    datapath: str
    clock: str
    guests: str = 'namespace'

    @property
    def measurements(self) -> int:
        return len(self.cells) * self.method.rounds

    @property
    def cells(self) -> list[model.Cell]:
        return [
            model.Cell(case, path, measure)
            for measure in self.measures
            for case in self.cases
            for path in self.paths
            if path in fabrics.named(case).paths
        ]


@dataclasses.dataclass(frozen=True)
class StudyPlan(_Message):
    study: study_.Study
    seed: int
    datapath: str
    clock: str
    guests: str = 'namespace'

    @property
    def measurements(self) -> int:
        return self.study.measurements


@dataclasses.dataclass(frozen=True)
class Event(_Message):
    """One of: a fabric being built, the facts, a sample, a failure."""

    building: str | None = None
    host: model.HostFacts | None = None
    measured: model.Series | None = None
    observed: play.Observation | None = None
    failure: str | None = None
