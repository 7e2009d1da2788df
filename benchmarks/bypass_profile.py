# SPDX-License-Identifier: Apache-2.0
"""Show, by function, what a frame costs the hosts beyond the floor."""

import argparse
from collections.abc import Iterator
import pathlib
import subprocess

from benchmarks.harness import figures
from benchmarks.harness import frames
from benchmarks.harness import labs
from benchmarks.harness import profiles
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.network import paths
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.cmd import arguments

LAB = labs.INSTRUCTION_CLOCK
SIZE_BYTES = 64
_LEAST_US = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'fabric',
        nargs='?',
        default='bpf-bypass+0',
        help='such as native+200 (default: %(default)s)',
    )
    parser.add_argument(
        '--paths',
        type=arguments.some_of(fabrics.CLOUD_PATHS),
        default=[fabrics.VM_TO_VM],
        metavar='NAME,...',
        help=f'(default: {fabrics.VM_TO_VM})',
    )


def profile(cloud: paths.Cloud, path: str, bursts: int) -> dict[str, float]:
    """Return each function's microseconds for a frame."""
    with isolation.awake(cloud.pids):
        connection = frames.Connection(cloud.taps[path], SIZE_BYTES)
        cost_us = connection.usual_cost_us()
        with subprocess.Popen(
            [*profiles.RECORD, 'sh', '-c', 'echo; read _'],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as perf:
            assert perf.stdout
            perf.stdout.readline()
            connection.cost_us(bursts)
            perf.communicate(b'\n')
    own_name = pathlib.Path('/proc/self/comm').read_text().strip()
    spent = profiles.spent_us(own_name)
    # Sampling takes time of its own, so only the shares are used.
    scale = cost_us / sum(spent.values())
    return {name: each * scale for name, each in spent.items()}


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    programs.require('perf')
    clouds = [
        paths.build(fabrics.named(name), (), tap_paths=args.paths)
        for name in (args.fabric, fabrics.FLOOR)
    ]
    for path in args.paths:
        ours, floor = (
            profile(cloud, path, 50 if args.quick else 500) for cloud in clouds
        )
        rows = [(n, ours.get(n, 0), floor.get(n, 0)) for n in {*ours, *floor}]
        rows.sort(key=lambda row: row[2] - row[1])
        total = (f'({path})', sum(ours.values()), sum(floor.values()))
        for name, cost, base in (total, *rows):
            if abs(cost - base) >= _LEAST_US:
                yield figures.Figure(
                    f'{name[-44:]}, extra',
                    round(cost - base, 2),
                    'us',
                    detail=f'{cost:.2f} against {base:.2f}',
                )
