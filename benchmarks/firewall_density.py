# SPDX-License-Identifier: Apache-2.0
"""The index's packet rate over stock's, beside what ``advise`` expects.

Started in a lab with ``--datapath userspace``, it runs on the machine's own
kernel, by the wall clock. One veth then joins the bridges, as that datapath
would hide their cost.
"""

import argparse
from collections.abc import Iterator
import dataclasses

from benchmarks.harness import figures
from benchmarks.harness import guests
from benchmarks.harness import labs
from benchmarks.harness import rounds
from os_vif_internalport import names as names_
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.iptables.audit import auditor
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.operate import advice

LAB = labs.INSTRUCTION_CLOCK
NEIGHBOURS = (10, 30, 60, 200)
MAX_ERROR_PERCENT = 25


def has_kernel_switch() -> bool:
    return namespaces.datapath_type() == 'system'


def without_switch(host: compute_host.ComputeHost) -> None:
    short_ids = [vm.tap.removeprefix('tap') for vm in host.guests]
    programs.ip('link add qvb{} type veth peer name qvb{}'.format(*short_ids))
    for short_id in short_ids:
        programs.ip(f'link add qbr{short_id} up type bridge ageing_time 0')
        for end in ('tap', 'qvb'):
            host.enslave(end + short_id, f'qbr{short_id}')


def build(name: str) -> cases.Built:
    fabric = dataclasses.replace(
        fabrics.named(name), paths=(fabrics.VM_TO_VM,)
    )
    if not has_kernel_switch():
        fabric = dataclasses.replace(fabric, wire=without_switch)
    return cases.build(fabric)


def expected_gain(stock: cases.Built, port_count: int) -> float:
    saved = programs.run(
        'ip', 'netns', 'exec', *stock.namespaces, 'iptables-save'
    )
    firewall = auditor.Iptables(snapshot.read({4: saved}, '', {4: True}))
    [pair] = stock.pairs[fabrics.VM_TO_VM]
    short_ids = (
        vm.tap.removeprefix('tap') for vm in (pair.client, pair.server)
    )
    efforts = [
        firewall.effort(names_.Port(f'qbr{s}', f'tap{s}', f'qvb{s}'))
        for s in short_ids
    ]
    return advice.of(efforts, port_count, is_indexed=False).gain_with_firewall


def compare(neighbours: int, count: int) -> Iterator[figures.Figure]:
    names = [f'index-only+{neighbours}', f'stock+{neighbours}']
    bed = cases.TestBed({name: build(name) for name in names})
    ours, stock = rounds.paired(
        names, lambda name, _: guests.packet_rate(bed, name), count, seed=None
    ).values()
    expected = expected_gain(bed.by_case[names[1]], neighbours + 2)
    yield figures.median(names[1], stock, 'packets/s')
    yield (found := rounds.ratio(' over '.join(names), ours, stock))
    yield figures.Figure(
        'The error of advise',
        100 * abs(expected / found.value - 1),
        '%',
        figures.at_most(MAX_ERROR_PERCENT),
        f'it expects {expected:.2f}',
    )


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    if args.quick:
        yield from compare(NEIGHBOURS[0], 2)
        return
    for neighbours in NEIGHBOURS:
        yield from compare(neighbours, 3 if has_kernel_switch() else 10)
