# SPDX-License-Identifier: Apache-2.0
"""The time and memory of ``internalport-bench report``, in all formats.

Exits 1 unless 10,000 samples take under 5 s and 300 MB, and ten times as
many at most ten times that.
"""

import os
import pathlib
import random
import subprocess
import sys
import tempfile
import time

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics
from os_vif_internalport.bench.results import store

ROUNDS = 50
CASES = 20


def make(samples: int) -> model.Result:
    """Return a density study. A larger one has more tests, not more rounds."""
    chance = random.Random(0)
    tests = [
        [
            model.Series(
                model.Cell(f'case {case}', f'test {test}', model.TCP),
                tuple(
                    model.Sample(number, value, (model.Point(1, value),))
                    for number in range(1, ROUNDS + 1)
                    for value in [chance.gauss(1000 - 10 * case, 20)]
                ),
            )
            for case in range(CASES)
        ]
        for test in range(samples // ROUNDS // CASES)
    ]
    return model.Result(
        command='run',
        series=tuple(series for test in tests for series in test),
        ratios=tuple(
            statistics.ratio(series, first)
            for first, *others in tests
            for series in others
        ),
        cases=tuple(
            model.Case(f'case {n}', (model.Setting('neighbours', str(n)),))
            for n in range(CASES)
        ),
    )


def measure(samples: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        # Made by a child, or its memory would count as the command's.
        subprocess.check_call([sys.executable, __file__, str(samples), folder])
        module = 'os_vif_internalport.bench.cmd.main'
        start = time.monotonic()
        process = subprocess.Popen(
            [sys.executable, '-m', module, 'report', folder],
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, megabytes = time.monotonic() - start, usage.ru_maxrss / 976.6
    if status:
        sys.exit('the report failed')
    cpu_s = usage.ru_utime + usage.ru_stime
    print(
        f'{samples:,} samples: {seconds:.1f} s ({cpu_s:.1f} of CPU), '
        f'{megabytes:.0f} MB'
    )
    return seconds, megabytes


if __name__ == '__main__':
    if sys.argv[1:]:
        store.write(make(int(sys.argv[1])), pathlib.Path(sys.argv[2]))
        sys.exit()
    (seconds, megabytes), large = measure(10_000), measure(100_000)
    is_linear = large[0] <= 10 * seconds and large[1] <= 10 * megabytes
    sys.exit(not (seconds < 5 and megabytes < 300 and is_linear))
