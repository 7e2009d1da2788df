# SPDX-License-Identifier: Apache-2.0

import itertools
import subprocess
import sys

import testtools

from os_vif_internalport.bench.measure import runner
from os_vif_internalport.bench.results import model

CELLS = [
    model.Cell(*fields)
    for fields in itertools.product('abc', ['near', 'far'], model.MEASURES)
]


def steps(seed=1):
    seen = []
    method = model.Method(rounds=4, seconds=1, seed=seed)
    runner.run(CELLS, lambda cell: 1, method, seen.append)
    return seen


class TestRunner(testtools.TestCase):
    def test_each_cell_gets_its_own_figure_once_a_round(self):
        found = runner.run(CELLS, CELLS.index, model.Method(2, 1, 0))
        self.assertEqual(
            tuple(
                model.Series(cell, (model.Sample(1, i), model.Sample(2, i)))
                for i, cell in enumerate(CELLS)
            ),
            found,
        )

    def test_cases_to_be_compared_run_back_to_back_in_changing_order(self):
        orders = {
            ''.join(step.cell.case for step in group)
            for _, group in itertools.groupby(
                steps(),
                lambda s: (s.sample.round, s.cell.path, s.cell.measure),
            )
        }
        self.assertEqual(
            set(map(''.join, itertools.permutations('abc'))), orders
        )

    def test_the_seed_decides_the_order(self):
        self.assertEqual(steps(1), steps(1))
        self.assertNotEqual(steps(1), steps(2))

    def test_progress_counts_up_to_the_total(self):
        self.assertEqual(
            [(n, 72) for n in range(1, 73)],
            [(step.done, step.total) for step in steps()],
        )

    def test_a_failure_ends_the_run_and_names_the_cell(self):
        error = self.assertRaises(
            ZeroDivisionError,
            runner.run,
            CELLS[:1],
            lambda cell: 1 / 0,
            model.Method(2, 1, 0),
        )
        self.assertEqual(
            ['while measuring tcp for a, near, in round 1'], error.__notes__
        )

    def test_what_runs_in_the_lab_vm_needs_only_the_standard_library(self):
        code = (
            'import os_vif_internalport.bench.traffic.local,'
            'os_vif_internalport.bench.measure.runner,'
            'os_vif_internalport.bench.traffic.probe'
        )
        # -S hides every installed package.
        top = runner.__file__.rpartition('os_vif_internalport/')[0]
        subprocess.run([sys.executable, '-S', '-c', code], cwd=top, check=True)
