# SPDX-License-Identifier: Apache-2.0
"""``internalport-bench fabrics``."""

import argparse
from collections.abc import Callable
from collections.abc import Sequence
import contextlib
import datetime
import pathlib
import random
import tempfile
from typing import Any

from cliff import command

from os_vif_internalport.bench.lab import errors
from os_vif_internalport.bench.lab import fabrics
from os_vif_internalport.bench.lab import launcher
from os_vif_internalport.bench.lab import plan
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import store

_MEASURES = {measure.name: measure for measure in model.MEASURES}


class Fabrics(command.Command):
    """Compare an internal port with a veth pair and other fabrics."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for option, names in (
            ('--cases', tuple(fabrics.FABRICS)),
            ('--paths', fabrics.PATHS),
            ('--measures', tuple(_MEASURES)),
        ):
            parser.add_argument(
                option,
                type=_some_of(names),
                default=names,
                metavar='NAME,...',
                help=f'any of {", ".join(names)} (default: all)',
            )
        parser.add_argument(
            '--rounds',
            type=_at_least(2),
            default=3,
            help='how often to measure each figure (default: %(default)s)',
        )
        parser.add_argument(
            '--seconds',
            type=_at_least(1),
            default=1,
            help='the length of a measurement (default: %(default)s)',
        )
        parser.add_argument(
            '--seed',
            type=int,
            help='fixes the order of the measurements (default: random)',
        )
        parser.add_argument(
            '--clock',
            choices=[clock.value for clock in launcher.Clock],
            help='what time counts (default: wall, but instruction where '
            'the lab VM would be emulated)',
        )
        parser.add_argument(
            '--datapath',
            choices=[datapath.value for datapath in launcher.Datapath],
            default='kernel',
            help='userspace only tries the benchmark out: there an internal '
            'port is a tap (default: %(default)s)',
        )
        parser.add_argument(
            '--output',
            metavar='DIR',
            type=pathlib.Path,
            help='write result.json here (default: results/TIMESTAMP)',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        # Imported late, so that --help works without the bench extra.
        from os_vif_internalport.bench.lab import benchmark
        from os_vif_internalport.bench.lab import progress
        from os_vif_internalport.bench.report import fabrics as report

        work = _plan(parsed_args)
        output = parsed_args.output or pathlib.Path(
            'results', f'{datetime.datetime.now():%Y%m%d-%H%M%S}'
        )
        _check_writable(output)
        events = []
        try:
            with (
                progress.Display(work, self.app.stderr) as display,
                contextlib.closing(benchmark.run(work)) as running,
            ):
                for event in running:
                    events.append(event)
                    display.show(event)
        finally:
            # What was measured is worth keeping, however the run ended.
            result = benchmark.summarise(work, events)
            if result.series:
                self.app.LOG.info('%s', store.write(result, output))
        report.show(result, self.app.stdout)
        return 0


def _plan(args: argparse.Namespace) -> plan.Plan:
    seed = random.randrange(10**6) if args.seed is None else args.seed
    datapath = launcher.Datapath(args.datapath)
    return plan.Plan(
        cases=args.cases,
        paths=args.paths,
        measures=tuple(_MEASURES[name] for name in args.measures),
        method=model.Method(args.rounds, args.seconds, seed),
        datapath=datapath,
        clock=args.clock or launcher.steadiest_clock(datapath),
    )


def _check_writable(output: pathlib.Path) -> None:
    """Fail now rather than after the run, and create nothing yet."""
    nearest = next(p for p in (output, *output.parents) if p.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise errors.LabError(
            f'cannot write to {output}: {error.strerror}'
        ) from error


def _some_of(names: Sequence[str]) -> Callable[[str], tuple[str, ...]]:
    def choose(text: str) -> tuple[str, ...]:
        chosen = text.split(',')
        for name in chosen:
            if name not in names:
                raise argparse.ArgumentTypeError(
                    f'{name!r} is not one of {", ".join(names)}'
                )
        return tuple(name for name in names if name in chosen)

    return choose


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(
                f'{text!r} is not a whole number of at least {least}'
            )
        return int(text)

    return whole_number
