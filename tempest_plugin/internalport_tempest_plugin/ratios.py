# SPDX-License-Identifier: Apache-2.0
"""The same servers in each of several cases, in paired rounds."""

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
import random

from tempest import config

from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.measure import gate
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import senders

CONF = config.CONF


def seed() -> int:
    given: int | None = CONF.internalport.seed
    return random.randrange(10**6) if given is None else given


class Comparison:
    """Measures until each demand has its verdict.

    ``switch`` is given the name of a case. ``paths`` has the client and the
    server of each path that a demand names.
    """

    def __init__(
        self,
        switch: Callable[[str], None],
        paths: Mapping[str, tuple[shell.Shell, shell.Shell]],
        demands: Sequence[gate.Demand],
    ) -> None:
        options = CONF.internalport
        cells = [c for each in demands for c in (each.cell, each.baseline)]
        kinds = dict.fromkeys((cell.path, cell.measure) for cell in cells)
        cases = dict.fromkeys(cell.case for cell in cells)
        self._plan = study.Study(
            title=', '.join(paths),
            tests=tuple(
                study.Test(
                    title=path,
                    path=path,
                    flows=(senders.MEASURES[measure.name],),
                    seconds=options.seconds,
                )
                for path, measure in kinds
            ),
            cases=tuple(study.Case(name, link=name) for name in cases),
            rounds=options.max_rounds,
            seed=seed(),
            command='tempest',
        )
        pairs = {
            path: [endpoint.Pair(client, server, server.address)]
            for path, (client, server) in paths.items()
        }
        self._bed = testbed.SameEndpoints(pairs, switch)
        self._gate = gate.Gate(self._plan, demands, options.rounds_per_look)
        self._seen: list[rounds.Observation] = []

    def run(self) -> None:
        rule = self._gate.steps_wanted
        for observation in rounds.play(self._plan, self._bed, rule):
            self._seen.append(observation)

    def result(self, host: model.HostFacts) -> model.Result:
        """Return what was found, even after an error. Checks are verdicts."""
        found = summary.summarise(self._plan, self._seen, host)
        return self._gate.judge(self._seen, found)
