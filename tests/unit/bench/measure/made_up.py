# SPDX-License-Identifier: Apache-2.0
"""Studies whose figures a test makes up."""

import contextlib
from unittest import mock

from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import flows


def plan(cases, paths, measures, count, seed=1):
    tests = [
        study.Test(
            title=path,
            flows=(flows.Flow('made-up', 'figure', measure),),
            seconds=1,
        )
        for path in paths
        for measure in measures
    ]
    return study.Study('', tests, [*map(study.Case, cases)], count, seed)


class Bed:
    def __init__(self, is_slow_to_switch):
        self.is_slow_to_switch = is_slow_to_switch

    def use(self, case, test):
        cell = model.Cell(case.name, test.title, test.flows[0].measure)
        return contextlib.nullcontext([cell])


def play(planned, measure, seen, rule=None, is_slow_to_switch=False):
    """Fill ``seen`` with the figures that ``measure`` gives each cell."""

    def send(test, cells):
        return ({'figure': flows.Figure(measure(*cells))},)

    with mock.patch.object(rounds.senders, 'send', send):
        for each in rounds.play(planned, Bed(is_slow_to_switch), rule):
            seen.append(each)
    return seen
