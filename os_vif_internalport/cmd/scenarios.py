# SPDX-License-Identifier: Apache-2.0
"""``internalport-bench run`` and ``validate``."""

import argparse
from collections.abc import Generator
from collections.abc import Iterable
from collections.abc import Sequence
from typing import Any

from cliff import lister

from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import local
from os_vif_internalport.cmd import app
from os_vif_internalport.cmd import arguments
from os_vif_internalport.cmd import measuring

_SCENARIO = (
    "a file in Shaker's format, or a study that is shipped: east-west, "
    'underlay or density'
)


class Run(measuring.Measuring):
    """Run a Shaker scenario in the lab, against a baseline."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument('scenario', metavar='SCENARIO', help=_SCENARIO)
        _add_choices(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        args = parsed_args
        plan = _read(args.scenario, args, args.seed)
        # Imported late, so that a bad file is refused at once.
        from os_vif_internalport.bench.report import terminal

        if plan.topology:
            result = self.in_lab(plan, args)
        else:
            result = self.measure(plan, _here(plan), args.output, 'none')
        terminal.show(result, self.app.stdout)
        return app.FOUND_WRONG if result.has_failed else 0


class Validate(lister.Lister):
    """Say whether scenarios can be run in the lab, and what that takes."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'scenarios', metavar='SCENARIO', nargs='+', help=_SCENARIO
        )
        measuring.add_bed_options(parser)
        _add_choices(parser)
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        from os_vif_internalport.bench.scenario import document

        self._studies, faults = {}, []
        for name in parsed_args.scenarios:
            try:
                self._studies[name] = _read(name, parsed_args)
            except document.ScenarioError as error:
                faults.append(str(error))
        if self._studies:
            super().run(parsed_args)
        if faults:
            raise document.ScenarioError('\n'.join(faults))
        return 0

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[Sequence[str], Iterable[Any]]:
        columns = (
            'file',
            'hosts',
            'pairs',
            'cases',
            'measurements',
            'seconds',
        )
        return columns, [
            (
                app.as_text(name),
                *map(len, (each.hosts, each.placements, each.cases)),
                each.measurements,
                each.rounds * sum(step.test.seconds for step in each.steps),
            )
            for name, each in self._studies.items()
        ]


def _add_choices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--time',
        type=arguments.at_least(1),
        metavar='SECONDS',
        help='cut each test to this length (default: as the file says)',
    )
    parser.add_argument(
        '--rounds',
        type=arguments.at_least(1),
        default=3,
        help='runs of each test; ratios take 2 (default: %(default)s)',
    )
    parser.add_argument(
        '--allow-shell',
        action='store_true',
        help="run the file's shell tests, with your rights",
    )
    parser.add_argument(
        '--allow-hosts',
        action='store_true',
        help='send traffic to the hosts that the file names',
    )


def _read(name: str, args: argparse.Namespace, seed: int = 0) -> study.Study:
    # Imported late, so that --help works without the bench extra.
    from os_vif_internalport.bench.scenario import reader

    choices = reader.Choices(
        args.rounds, seed, args.time, args.allow_shell, args.allow_hosts
    )
    return reader.read(
        name, layout.abilities(args.datapath, args.guests), choices
    )


def _here(plan: study.Study) -> Generator[rounds.Event, None, None]:
    alone = endpoint.Pair(local.LocalEndpoint())
    yield from rounds.play(plan, testbed.SameEndpoints({'': [alone]}))
