# SPDX-License-Identifier: Apache-2.0
"""What each tuning does to VM-to-VM TCP over the internal port."""

import argparse
from collections.abc import Iterator
import functools

from benchmarks.harness import figures
from benchmarks.harness import labs
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.traffic import senders

LAB = labs.INSTRUCTION_CLOCK
# A command for each port, in which {} is the port's part of a device name.
TUNINGS = {
    'untuned': 'true',
    'txqueuelen': 'ip link set qvb{} txqueuelen 10000',
    'fq_codel': 'tc qdisc replace dev qvb{} root fq_codel',
    'gro-off': 'ethtool --features qvb{} gro off',
    'tso-off': 'ethtool --features qvb{} tso off',
    'learning-off': 'ip link set qvb{} type bridge_slave learning off',
    'ageing-300s': 'ip link set qbr{} type bridge ageing_time 30000',
}


def wire(command: str, host: compute_host.ComputeHost) -> None:
    fabrics.FABRICS['internal'].wire(host)
    for vm in host.guests:
        programs.run(*command.format(vm.tap.removeprefix('tap')).split())


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    built = {
        name: cases.build(
            fabrics.Fabric(name, functools.partial(wire, command))
        )
        for name, command in TUNINGS.items()
    }
    tcp = study.Test(
        title='TCP',
        path=fabrics.VM_TO_VM,
        flows=(senders.MEASURES['tcp'],),
        seconds=1,
    )
    rivals = tuple(study.Case(name, baselines=('untuned',)) for name in built)
    count = 2 if args.quick else 4
    plan = study.Study('Tuning', (tcp,), rivals, rounds=count, seed=1)
    seen = list(rounds.play(plan, cases.TestBed(built)))
    for ratio in summary.summarise(plan, seen, None).ratios[1:]:
        yield figures.of_ratio(f'{ratio.cell.case} over untuned', ratio)
