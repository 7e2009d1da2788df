# SPDX-License-Identifier: Apache-2.0
"""The bypass over the native firewall, between real VMs, by the wall clock.

The guests are QEMU's, with virtio-net and vhost-net. Without KVM each takes a
minute to boot, and the figures are erratic, so they have no bounds.
"""

import argparse
from collections.abc import Iterator

from benchmarks import bypass
from benchmarks.harness import figures
from benchmarks.harness import labs
from benchmarks.harness import rounds
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.lab.network import paths
from os_vif_internalport.bench.lab.network import qemu_guest
from os_vif_internalport.bench.traffic import senders
from os_vif_internalport.cmd import arguments

LAB = labs.WITH_VMS
KINDS = (bypass.NATIVE, bypass.BYPASS)
PATHS = (fabrics.VM_TO_VM, fabrics.ROUTED_TO_VM, fabrics.VXLAN_TO_VM)
SECONDS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--paths',
        type=arguments.some_of(fabrics.CLOUD_PATHS),
        metavar='NAME,...',
        help=f'(default: {",".join(PATHS)})',
    )


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    chosen = args.paths or PATHS[: 1 if args.quick else None]
    count = len(KINDS) * paths.count_guests(fabrics.named('native+0'), chosen)
    if count > layout.MAX_VMS:
        raise figures.CannotMeasureError(
            f'these paths take {count} VMs, and the lab holds {layout.MAX_VMS}'
        )
    clouds = bypass.build(KINDS, 0, chosen, qemu_guest.QemuGuest)
    run = bypass.Run(clouds, 2 if args.quick else 6)
    for path in chosen:
        for name in ('udp', 'tcp'):
            rates = bypass.between_guests(run, KINDS, path, name, SECONDS)
            yield figures.median(
                f'{path} {name}, {bypass.NATIVE}',
                rates[bypass.NATIVE],
                senders.MEASURES[name].measure.unit,
            )
            yield run.taken(f'{path} {name}')
            yield rounds.ratio(
                f'{path} {name}, {bypass.BYPASS} over {bypass.NATIVE}',
                *(rates[bypass.BYPASS], rates[bypass.NATIVE]),
            )
