# SPDX-License-Identifier: Apache-2.0
"""``internalport-bench fabrics``."""

import argparse
from typing import Any

from os_vif_internalport.bench.cmd import measuring
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import launcher
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import senders
from os_vif_internalport.cmd import app
from os_vif_internalport.cmd import arguments

_CROWDED_MEASURES = ('tcp', 'udp', 'connections')
# Beyond this, Neutron's own driver takes hours to write its rules in the VM.
_MAX_NEIGHBOURS = 2000


class Fabrics(measuring.Measuring):
    """Compare an internal port with a veth pair and other fabrics."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for option, names in (
            ('--cases', (*fabrics.FABRICS, *fabrics.CROWDED)),
            ('--paths', fabrics.ALL_PATHS),
            ('--measures', tuple(senders.MEASURES)),
        ):
            parser.add_argument(
                option,
                type=arguments.some_of(names),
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
            type=arguments.at_least(2),
            default=3,
            help='how often to measure each figure (default: %(default)s)',
        )
        parser.add_argument(
            '--seconds',
            type=arguments.at_least(1),
            default=1,
            help='the length of a measurement (default: %(default)s)',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        # Imported late, so that --help works without the bench extra.
        from os_vif_internalport.bench.report import fabrics as report

        result = self.in_lab(_plan(parsed_args), parsed_args)
        report.show(result, self.app.stdout)
        return app.FOUND_WRONG if result.has_failed else 0


def _plan(args: argparse.Namespace) -> study.Study:
    datapath = launcher.Datapath(args.datapath)
    kinds = args.cases or (
        fabrics.USUALLY_CROWDED if args.neighbours else fabrics.FABRICS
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
    if args.guests == 'qemu' and 2 * len(cases) > layout.MAX_VMS:
        raise errors.LabError(
            f'the lab holds {layout.MAX_VMS} real VMs, two for each fabric: '
            'choose some, as in --cases veth,internal'
        )
    method = model.Method(args.rounds, args.seconds, args.seed)
    return fabrics.plan(cases, paths, args.measures or usual, method)


def _counts(text: str) -> list[int]:
    counts = sorted({arguments.at_least(0)(each) for each in text.split(',')})
    if counts[-1] > _MAX_NEIGHBOURS:
        raise argparse.ArgumentTypeError(
            f'{counts[-1]} is over the limit of {_MAX_NEIGHBOURS}'
        )
    return counts
