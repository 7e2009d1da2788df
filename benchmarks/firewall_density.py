# SPDX-License-Identifier: Apache-2.0
"""The index's packet rate over stock's, beside what ``advise`` expects.

    python -m os_vif_internalport.bench.lab --clock instruction -- \\
        python -m benchmarks.firewall_density

With ``--datapath userspace`` instead, it runs on the machine's own kernel, by
the wall clock. One veth then joins the bridges, as that datapath would hide
their cost. Exits 1 if an expected gain is over 25% off.
"""

import dataclasses
import random
import statistics
import sys

from os_vif_internalport.audit import iptables
from os_vif_internalport.audit import snapshot
from os_vif_internalport.audit import verdict
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics as ratios
from os_vif_internalport.bench.traffic import senders
from os_vif_internalport.operate import advice

NEIGHBOURS = (10, 30, 60, 200)
MAX_ERROR = 0.25
HAS_KERNEL_SWITCH = namespaces.datapath_type() == 'system'
ROUNDS = 3 if HAS_KERNEL_SWITCH else 10


def without_switch(host: compute_host.ComputeHost) -> None:
    stems = [vm.tap.removeprefix('tap') for vm in host.guests]
    programs.ip('link add qvb{} type veth peer name qvb{}'.format(*stems))
    for stem in stems:
        programs.ip(f'link add qbr{stem} up type bridge ageing_time 0')
        for end in ('tap', 'qvb'):
            host.enslave(end + stem, f'qbr{stem}')


def build(name: str) -> cases.Built:
    fabric = dataclasses.replace(
        fabrics.named(name), paths=(fabrics.VM_TO_VM,)
    )
    if not HAS_KERNEL_SWITCH:
        fabric = dataclasses.replace(fabric, wire=without_switch)
    return cases.build(fabric)


def expected_gain(stock: cases.Built, port_count: int) -> float:
    saved = programs.run(
        'ip', 'netns', 'exec', *stock.namespaces, 'iptables-save'
    )
    firewall = iptables.Iptables(snapshot.read({4: saved}, '', {4: True}))
    [pair] = stock.pairs[fabrics.VM_TO_VM]
    stems = (vm.tap.removeprefix('tap') for vm in (pair.client, pair.server))
    efforts = [
        firewall.effort(verdict.Port(f'qbr{s}', f'tap{s}', f'qvb{s}'))
        for s in stems
    ]
    return advice.of(efforts, port_count, is_indexed=False).gain_with_firewall


def compare(count: int) -> bool:
    names = [f'index-only+{count}', f'stock+{count}']
    bed = cases.TestBed({name: build(name) for name in names})
    method = model.Method(rounds=1, seconds=1, seed=0)
    steps = [*fabrics.plan(names, [fabrics.VM_TO_VM], ['udp'], method).steps]
    samples = {name: [] for name in names}
    for number in range(1, ROUNDS + 1):
        for case, test, _ in random.sample(steps, len(steps)):
            with bed.use(case, test) as pairs:
                [figures] = senders.send(test, pairs)
            rate = figures[test.flows[0].stat].value
            samples[case.name].append(model.Sample(number, rate))
    measure = test.flows[0].measure
    found = ratios.ratio(
        *(
            model.Series(model.Cell(name, test.path, measure), tuple(taken))
            for name, taken in samples.items()
        )
    )
    expected = expected_gain(bed.by_case[names[1]], count + 2)
    stock = statistics.median(each.value for each in samples[names[1]])
    print(
        f'{count:3} neighbours: {found.value:.2f} ({found.low:.2f} to '
        f'{found.high:.2f}) of {stock:.0f} packets/s; expected {expected:.2f}',
        flush=True,
    )
    return abs(expected / found.value - 1) <= MAX_ERROR


if __name__ == '__main__':
    sys.exit(not all([*map(compare, NEIGHBOURS)]))
