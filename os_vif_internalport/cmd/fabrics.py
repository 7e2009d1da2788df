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

_MEASURES = {each.name: each for each in (*model.MEASURES, model.CONNECTIONS)}
_CROWDED_MEASURES = ('tcp', 'udp', 'connections')
# Beyond this, Neutron's own driver takes hours to write its rules in the VM.
_MAX_NEIGHBOURS = 2000


class Fabrics(command.Command):
    """Compare an internal port with a veth pair and other fabrics."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for option, names in (
            ('--cases', (*fabrics.FABRICS, *fabrics.CROWDED)),
            ('--paths', fabrics.ALL_PATHS),
            ('--measures', tuple(_MEASURES)),
        ):
            parser.add_argument(
                option,
                type=_some_of(names),
                metavar='NAME,...',
                help=f'any of {", ".join(names)} (default: those that suit)',
            )
        parser.add_argument(
            '--neighbours',
            type=_counts,
            metavar='N,...',
            help=f'compare {", ".join(fabrics.CROWDED)} beside the firewall '
            'rules of this many other ports',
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
    kinds = args.cases or (
        fabrics.CROWDED if args.neighbours else fabrics.FABRICS
    )
    cases = [name for name in kinds if name in fabrics.FABRICS]
    if crowded := [name for name in kinds if name in fabrics.CROWDED]:
        cases += fabrics.crowded_names(crowded, args.neighbours or [0])
    elif args.neighbours:
        raise errors.LabError(
            f'--neighbours needs one of the cases {", ".join(fabrics.CROWDED)}'
        )
    usual = _CROWDED_MEASURES if crowded else ('tcp', 'udp', 'ping')
    paths = [
        path
        for path in args.paths or fabrics.ALL_PATHS
        if any(path in fabrics.named(name).paths for name in cases)
        and (path != fabrics.TUNNEL_TO_VM or args.datapath == 'kernel')
    ]
    if not paths:
        raise errors.LabError(
            f'these cases have none of these paths on the {datapath} datapath'
        )
    return plan.Plan(
        cases=tuple(cases),
        paths=tuple(paths),
        measures=tuple(_MEASURES[name] for name in args.measures or usual),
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


def _counts(text: str) -> list[int]:
    counts = sorted({_at_least(0)(each) for each in text.split(',')})
    if counts[-1] > _MAX_NEIGHBOURS:
        raise argparse.ArgumentTypeError(
            f'{counts[-1]} is over the limit of {_MAX_NEIGHBOURS}'
        )
    return counts


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(
                f'{text!r} is not a whole number of at least {least}'
            )
        return int(text)

    return whole_number
