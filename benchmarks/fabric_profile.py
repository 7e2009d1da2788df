# SPDX-License-Identifier: Apache-2.0
"""Show, by function, what one fabric costs beyond another."""

import argparse
import collections
from collections.abc import Iterator
import dataclasses
import re

from benchmarks.harness import figures
from benchmarks.harness import labs
from benchmarks.harness import profiles
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import local
from os_vif_internalport.bench.traffic import senders

LAB = labs.INSTRUCTION_CLOCK
SECONDS = 6
GROUPS = {
    '(bridge)': re.compile(r'_*br_|nbp_|maybe_deliver|fdb_|nf_hook_slow'),
    '(bpf)': re.compile(r'.*bpf|tcf?_|skb_do_redirect|.*_map_lookup'),
    '(rules)': re.compile(r'_*nft_|.*_mt$|.*_mt_|xt_|expr_call'),
    '(conntrack)': re.compile(
        r'_*nf_(ct|conn|nat)|.*conntrack|tcp_in_window|_*siphash'
    ),
}
#: Each measure's unit of work, and how many of those one of its figures is.
UNITS = {'tcp': ('MB', 1 / 8), 'udp': ('100 packets', 1 / 100)}


def profile(
    name: str, path: str, measure: str, seconds: int
) -> dict[str, float]:
    """Return each function's microseconds for a unit of work."""
    bed = cases.TestBed({name: cases.build(fabrics.named(name))})
    method = model.Method(rounds=1, seconds=seconds, seed=0)
    plan = fabrics.plan([name], [path], [measure], method)
    [(case, test, _)] = plan.steps
    with bed.use(case, test) as [pair]:
        client = pair.client
        if path == fabrics.VM_TO_VM:
            client = local.in_namespace(client.namespace)
        recorded = local.LocalEndpoint((*profiles.RECORD, *client.prefix))
        [found] = senders.send(
            test, [dataclasses.replace(pair, client=recorded)]
        )
    units = found[test.flows[0].stat].value * UNITS[measure][1] * seconds
    spent = profiles.spent_us('iperf3')
    return collections.defaultdict(
        float, {name: each / units for name, each in spent.items()}
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('fabric', nargs='?', default='internal')
    parser.add_argument('baseline', nargs='?', default='ovs')
    parser.add_argument('path', nargs='?', default=fabrics.VM_TO_VM)
    parser.add_argument('measure', nargs='?', choices=UNITS, default='tcp')


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    programs.require('perf')
    ours, alone = (
        profile(each, args.path, args.measure, 1 if args.quick else SECONDS)
        for each in (args.fabric, args.baseline)
    )
    rows = [(name, ours[name], alone[name]) for name in {*ours, *alone}]
    rows.sort(key=lambda row: row[2] - row[1])
    total = ('(all)', sum(ours.values()), sum(alone.values()))
    dearest = max(rows, key=lambda row: row[2])
    unit, _ = UNITS[args.measure]
    groups = [
        (name, *(sum(r[n] for r in rows if of.match(r[0])) for n in (1, 2)))
        for name, of in GROUPS.items()
    ]
    for name, cost, base in (total, *groups, dearest, *rows[:25]):
        yield figures.Figure(
            f'{name[-36:]}, extra per {unit}',
            round(cost - base, 1),
            'us',
            detail=f'{cost:.1f} against {base:.1f}',
        )
