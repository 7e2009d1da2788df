# SPDX-License-Identifier: Apache-2.0

import io
import itertools
import subprocess
import sys

import testtools

from os_vif_internalport.bench.measure import progress
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.results import model
from tests.unit.bench.measure import made_up

CELLS = [
    model.Cell(*fields)
    for fields in itertools.product('abc', ['near', 'far'], model.MEASURES)
]


def plan(count=4, seed=1):
    return made_up.plan('abc', ['near', 'far'], model.MEASURES, count, seed)


def steps(seed=1):
    return made_up.play(plan(seed=seed), lambda cell: 1, [])


class TestRounds(testtools.TestCase):
    def test_each_cell_gets_its_own_figure_once_a_round(self):
        seen = made_up.play(plan(2), CELLS.index, [])
        self.assertEqual(
            {
                model.Series(cell, (model.Sample(1, i), model.Sample(2, i)))
                for i, cell in enumerate(CELLS)
            },
            set(summary.summarise(plan(2), seen, None).series),
        )

    def test_cases_to_be_compared_run_back_to_back_in_changing_order(self):
        planned = plan().steps
        orders = {
            ''.join(planned[each.step].case.name for each in group)
            for _, group in itertools.groupby(
                steps(), lambda each: (each.round, planned[each.step].test)
            )
        }
        self.assertEqual(
            set(map(''.join, itertools.permutations('abc'))), orders
        )

    def test_the_seed_decides_the_order(self):
        self.assertEqual(steps(1), steps(1))
        self.assertNotEqual(steps(1), steps(2))

    def test_progress_counts_up_to_the_total(self):
        stream = io.StringIO()
        with progress.Display(plan(), stream) as display:
            for each in steps():
                display.show(each)
        self.assertEqual(
            [f'{n}/72' for n in range(1, 73)],
            [line.split()[0] for line in stream.getvalue().splitlines()[1:]],
        )

    def test_a_failure_ends_the_run_and_names_the_cell(self):
        planned = made_up.plan('a', ['near'], [model.TCP], 2)
        error = self.assertRaises(
            ZeroDivisionError, made_up.play, planned, lambda cell: 1 / 0, []
        )
        self.assertEqual(
            ['while measuring tcp for a, near, in round 1'], error.__notes__
        )

    def test_what_runs_in_the_lab_vm_needs_only_the_standard_library(self):
        code = (
            'import os_vif_internalport.bench.traffic.local,'
            'os_vif_internalport.bench.measure.rounds,'
            'os_vif_internalport.bench.traffic.senders'
        )
        # -S hides every installed package.
        top = rounds.__file__.rpartition('os_vif_internalport/')[0]
        subprocess.run([sys.executable, '-S', '-c', code], cwd=top, check=True)
