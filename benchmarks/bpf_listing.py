# SPDX-License-Identifier: Apache-2.0
"""Times "internalport connections" on a port with a million of them."""

import argparse
from collections.abc import Iterator
import os
import pathlib
import subprocess
import sys
import time

from benchmarks import bpf_connections
from benchmarks.harness import figures
from benchmarks.harness import labs
from benchmarks.harness import rounds

LAB = labs.USERSPACE
COUNT = 1_000_000
MAX_S, MAX_MB = 15, 200
#: Each with what stands once in its output for each connection.
FORMATS = {'table': b'\n', 'json': b'}'}


def listing(options: str, mark: bytes) -> tuple[int, float, float]:
    """Return how many marks it printed, its seconds and its megabytes."""
    program = pathlib.Path(sys.executable).with_name('internalport')
    words = f'connections --agent-config-file=/dev/null {options}'.split()
    start, count = time.monotonic(), 0
    process = subprocess.Popen([program, *words], stdout=subprocess.PIPE)
    while chunk := process.stdout.read(1 << 20):
        count += chunk.count(mark)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise figures.CannotMeasureError(f'connections {options} failed')
    return count, time.monotonic() - start, usage.ru_maxrss / 1000


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    count = 1000 if args.quick else COUNT
    with rounds.Worker(bpf_connections.begin, count) as host:
        for name, mark in FORMATS.items():
            listed, seconds, megabytes = host.call(listing, f'-f {name}', mark)
            if listed < count:
                raise figures.CannotMeasureError(f'{listed} were listed')
            yield figures.Figure(name, seconds, 's', figures.under(MAX_S))
            yield figures.Figure(name, megabytes, 'MB', figures.under(MAX_MB))
        _, seconds, _ = host.call(listing, '--address 198.18.0.1', b'\n')
        yield figures.Figure('one address', seconds, 's')
        ended, seconds, _ = host.call(
            listing, '--delete --dst-port 443', b'\n'
        )
        yield figures.Figure('--delete', seconds, 's', detail=f'{ended - 1:,}')
