# SPDX-License-Identifier: Apache-2.0
"""``internalport-bench fabrics``."""

import argparse
from collections.abc import Sequence
from typing import Any

from os_vif_internalport.bench.cmd import measuring
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import senders
from os_vif_internalport.cmd import app
from os_vif_internalport.cmd import arguments

_CROWDED_MEASURES = ('tcp', 'udp', 'connections')
# Beyond this, Neutron's own driver takes hours to write its rules in the VM.
_MAX_NEIGHBOURS = 2000
_TUNNELLED = (fabrics.TUNNEL_TO_VM, fabrics.VXLAN_TO_VM)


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
    paths = _paths(args, cases)
    if args.guests == 'qemu' and _guests(cases, paths) > layout.MAX_VMS:
        raise errors.LabError(
            f'the lab holds {layout.MAX_VMS} real VMs, two or more for each '
            'fabric: choose some, as in --cases veth,internal'
        )
    method = model.Method(args.rounds, args.seconds, args.seed)
    return fabrics.plan(cases, paths, args.measures or usual, method)


def _paths(args: argparse.Namespace, cases: Sequence[str]) -> list[str]:
    are_clouds = fabrics.are_clouds(cases, args.paths or ())
    usual = fabrics.IPV4_CLOUD_PATHS if are_clouds else fabrics.HOST_PATHS
    paths = [
        path
        for path in args.paths or usual
        if any(fabrics.named(name).has(path) for name in cases)
        and (args.datapath == 'kernel' or not path.startswith(_TUNNELLED))
    ]
    if not paths:
        raise errors.LabError(
            'these cases have none of these paths on the '
            f'{args.datapath} datapath'
        )
    if are_clouds and fabrics.TUNNEL_TO_VM in paths:
        raise errors.LabError(
            f'{fabrics.TUNNEL_TO_VM} is for a lone host, and these cases or '
            f'paths need a cloud: take {fabrics.VXLAN_TO_VM}'
        )
    if are_clouds and args.datapath != 'kernel':
        for name in (n for n in cases if fabrics.named(n).has_bypass):
            raise errors.LabError(f'{name} needs the kernel datapath')
    for name in cases:
        if not any(map(fabrics.named(name).has, paths)) and are_clouds:
            raise errors.LabError(f'{name} has none of these paths')
    return paths


def _guests(cases: Sequence[str], paths: Sequence[str]) -> int:
    if not fabrics.are_clouds(cases, paths):
        return 2 * len(cases)
    # Imported late, as the report is.
    from os_vif_internalport.bench.lab.network import paths as clouds

    return sum(
        clouds.count_guests(each, list(filter(each.has, paths)))
        if each.link
        else 2
        for each in map(fabrics.named, cases)
    )


def _counts(text: str) -> list[int]:
    counts = sorted({arguments.at_least(0)(each) for each in text.split(',')})
    if counts[-1] > _MAX_NEIGHBOURS:
        raise argparse.ArgumentTypeError(
            f'{counts[-1]} is over the limit of {_MAX_NEIGHBOURS}'
        )
    return counts
