# SPDX-License-Identifier: Apache-2.0
"""``internalport-bench run`` and ``validate``."""

from __future__ import annotations

import argparse
from collections.abc import Generator
from collections.abc import Iterable
from collections.abc import Sequence
from typing import Any
from typing import Protocol

from cliff import lister

from os_vif_internalport.bench.cloud import remote
from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.cmd import measuring
from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import local
from os_vif_internalport.cmd import app
from os_vif_internalport.cmd import arguments

_SCENARIO = (
    "a file in Shaker's format, or a study that is shipped: east-west, "
    'underlay or density'
)


class _RemoteBed(Protocol):
    @property
    def abilities(self) -> testbed.Abilities: ...

    def run(self, plan: study.Study) -> remote.Running: ...


class Run(measuring.Measuring):
    """Run a Shaker scenario in the lab, on a cloud, or over SSH."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument('scenario', metavar='SCENARIO', help=_SCENARIO)
        _add_choices(parser)
        _add_remote_beds(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        args = parsed_args
        bed = _remote_bed(args)
        plan = _read(
            args.scenario, args, args.seed, bed.abilities if bed else None
        )
        # Imported late, so that a bad file is refused at once.
        from os_vif_internalport.bench.report import terminal

        if bed and not plan.topology:
            raise shell.Error(f'{args.scenario} has no deployment for a cloud')
        if bed:
            result = self.measure(plan, bed.run(plan), args.output, ())
        elif plan.topology:
            result = self.in_lab(plan, args)
        else:
            result = self.measure(
                plan, _here(plan), args.output, measuring.here('none')
            )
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


def _add_remote_beds(parser: argparse.ArgumentParser) -> None:
    options = parser.add_argument_group('instead of the lab')
    bed = options.add_mutually_exclusive_group()
    bed.add_argument(
        '--os-cloud', metavar='NAME', help='run on this entry of clouds.yaml'
    )
    bed.add_argument(
        '--ssh',
        nargs=2,
        metavar=('A', 'B'),
        help='run from one machine to another, named as for ssh',
    )
    add = options.add_argument
    add('--image', help="the guests', which must have iperf3 and ping")
    add('--flavor', help="the guests'")
    add(
        '--ssh-user',
        metavar='USER',
        help="the image's (default: its os_admin_user or os_distro, or root)",
    )
    add(
        '--external-network',
        metavar='NETWORK',
        help='of floating IPs (default: the only one)',
    )
    add(
        '--compute-nodes',
        type=arguments.at_least(1),
        default=2,
        metavar='COUNT',
        help="how many of a zone's hosts may be used (default: %(default)s)",
    )
    add(
        '--addresses',
        nargs=2,
        default=(),
        metavar=('A', 'B'),
        help='where the machines reach each other (default: their host names)',
    )


def _remote_bed(args: argparse.Namespace) -> _RemoteBed | None:
    if args.os_cloud and args.image and args.flavor:
        from os_vif_internalport.bench.cloud import tenant

        return tenant.Tenant(
            tenant.Choices(
                *(args.os_cloud, args.image, args.flavor, args.ssh_user),
                *(args.external_network, args.compute_nodes),
            )
        )
    if args.os_cloud or args.image or args.flavor:
        raise shell.Error('--os-cloud, --image and --flavor go together')
    if args.addresses and not args.ssh:
        raise shell.Error('--addresses goes with --ssh')
    return remote.Machines(args.ssh, args.addresses) if args.ssh else None


def _read(
    name: str,
    args: argparse.Namespace,
    seed: int = 0,
    bed: testbed.Abilities | None = None,
) -> study.Study:
    # Imported late, so that --help works without the bench extra.
    from os_vif_internalport.bench.scenario import reader

    choices = reader.Choices(
        args.rounds, seed, args.time, args.allow_shell, args.allow_hosts
    )
    return reader.read(
        name, bed or layout.abilities(args.datapath, args.guests), choices
    )


def _here(plan: study.Study) -> Generator[rounds.Event, None, None]:
    alone = endpoint.Pair(local.LocalEndpoint())
    yield from rounds.play(plan, testbed.SameEndpoints({'': [alone]}))
