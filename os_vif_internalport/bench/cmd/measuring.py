# SPDX-License-Identifier: Apache-2.0
"""What the commands that measure share: their options, and their output."""

from __future__ import annotations

import argparse
from collections.abc import Generator
from collections.abc import Iterable
import contextlib
import dataclasses
import datetime
import importlib
import pathlib
import random
import signal
import tempfile
from typing import Any

from cliff import command

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import launcher
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.report import formats
from os_vif_internalport.bench.results import model


class Measuring(command.Command):
    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_bed_options(parser)
        parser.add_argument(
            '--seed',
            type=int,
            default=random.randrange(10**6),
            help='fixes the order of the measurements (default: random)',
        )
        parser.add_argument(
            '--clock',
            choices=[clock.value for clock in launcher.Clock],
            help='what time counts (default: wall, but instruction where '
            'the lab VM would be emulated and the guests are namespaces)',
        )
        parser.add_argument(
            '--output',
            metavar='DIR',
            type=pathlib.Path,
            default=f'results/{datetime.datetime.now():%Y%m%d-%H%M%S}',
            help='write result.json, report.html and junit.xml here '
            '(default: results/TIMESTAMP)',
        )
        return parser

    def in_lab(
        self, plan: study.Study, args: argparse.Namespace
    ) -> model.Result:
        # Imported late, so that --help works without the bench extra.
        from os_vif_internalport.bench.lab import job

        datapath = launcher.Datapath(args.datapath)
        work = job.Job(plan, datapath, clock(args), args.guests)
        self.app.LOG.info('The lab runs on the %s clock', work.clock)
        return self.measure(plan, work.run(), args.output, here(args.guests))

    def measure(
        self,
        plan: study.Study,
        running: Generator[rounds.Event | model.Setting, None, None],
        output: pathlib.Path,
        settings: Iterable[tuple[str, str]],
    ) -> model.Result:
        """Follow a run on any test bed, and write its result."""
        from os_vif_internalport.bench.measure import progress
        from os_vif_internalport.bench.measure import summary
        from os_vif_internalport.bench.scenario import records

        _check_writable(output)
        # If it is missing, say so before the run and not after it.
        importlib.import_module('matplotlib')
        known = [model.Setting(*each) for each in settings]
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _stop)
        seen, host = [], None
        try:
            display = progress.Display(plan, self.app.stderr)
            with display, contextlib.closing(running):
                for event in running:
                    if isinstance(event, model.Setting):
                        known.append(event)
                        continue
                    if isinstance(event, rounds.Observation):
                        seen.append(event)
                    elif isinstance(event, model.HostFacts):
                        host = event
                    display.show(event)
        finally:
            # What was measured is worth keeping, however the run ended.
            result = dataclasses.replace(
                records.judge(plan, seen, summary.summarise(plan, seen, host)),
                settings=tuple(known),
            )
            for line in formats.publish(result, output) if seen else ():
                self.app.LOG.info('%s', line)
        return result


def here(guests: str) -> list[tuple[str, str]]:
    """Return the settings of a run on this machine."""
    from os_vif_internalport.operate import speed_settings

    return [*speed_settings.versions(), ('guests', guests)]


def add_bed_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--datapath',
        choices=[datapath.value for datapath in launcher.Datapath],
        default='kernel',
        help='userspace only tries the benchmark out: there an internal '
        'port is a tap (default: %(default)s)',
    )
    parser.add_argument(
        '--guests',
        choices=['namespace', 'qemu'],
        default='namespace',
        help='qemu boots real VMs, with virtio and vhost-net (default: '
        '%(default)s)',
    )


def clock(args: argparse.Namespace) -> launcher.Clock:
    if args.guests == 'qemu':
        if args.clock == 'instruction':
            raise errors.LabError('real VMs need the wall clock')
        return launcher.Clock.WALL
    datapath = launcher.Datapath(args.datapath)
    return launcher.Clock(args.clock or launcher.steadiest_clock(datapath))


def _stop(number: int, frame: object) -> None:
    raise SystemExit(128 + number)


def _check_writable(output: pathlib.Path) -> None:
    """Fail now rather than after the run, and create nothing yet."""
    nearest = next(p for p in (output, *output.parents) if p.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise errors.LabError(
            f'cannot write to {output}: {error.strerror}'
        ) from error
