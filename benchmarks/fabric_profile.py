# SPDX-License-Identifier: Apache-2.0
"""Show, by function, what one fabric costs beyond another.

python -m os_vif_internalport.bench.lab --clock instruction -- \\
    python benchmarks/fabric_profile.py [FABRIC BASELINE [PATH MEASURE]]

The default is the internal port beyond OVS alone, from VM to VM, in tcp. The
other measure is udp.
"""

import collections
import dataclasses
import re
import sys

from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import local
from os_vif_internalport.bench.traffic import senders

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
DATA = '/tmp/perf.data'
# A prime period cannot fall into step with the kernel's tick.
RECORD = (
    *('perf', 'record', '--quiet', '--all-cpus', '--no-buildid'),
    *('--event=cpu-clock', '--count=250007', f'--output={DATA}', '--'),
)


def profile(name: str, path: str, measure: str) -> dict[str, float]:
    """Return each function's microseconds for a unit of work."""
    bed = cases.TestBed({name: cases.build(fabrics.named(name))})
    method = model.Method(rounds=1, seconds=SECONDS, seed=0)
    plan = fabrics.plan([name], [path], [measure], method)
    [(case, test, _)] = plan.steps
    with bed.use(case, test) as [pair]:
        client = pair.client
        if path == fabrics.VM_TO_VM:
            client = local.in_namespace(client.namespace)
        recorded = local.LocalEndpoint((*RECORD, *client.prefix))
        [figures] = senders.send(
            test, [dataclasses.replace(pair, client=recorded)]
        )
    units = figures[test.flows[0].stat].value * UNITS[measure][1] * SECONDS
    report = programs.run(
        *(
            'perf',
            'report',
            '--stdio',
            f'--input={DATA}',
            '--show-total-period',
        ),
        *('--kallsyms=/proc/kallsyms', '--sort=comm,sym'),
    )
    cost_us: dict[str, float] = collections.defaultdict(float)
    for period_ns, mode, function in re.findall(
        r' (\d+) +iperf3 +\[(.)\] (\S+)', report
    ):
        key = function if mode == 'k' else '(user space)'
        cost_us[key] += int(period_ns) / 1000 / units
    return cost_us


def compare(
    fabric: str = 'internal',
    baseline: str = 'ovs',
    path: str = fabrics.VM_TO_VM,
    measure: str = 'tcp',
) -> None:
    ours, alone = (profile(each, path, measure) for each in (fabric, baseline))
    rows = [(name, ours[name], alone[name]) for name in {*ours, *alone}]
    rows.sort(key=lambda row: row[2] - row[1])
    total = ('(all)', sum(ours.values()), sum(alone.values()))
    dearest = max(rows, key=lambda row: row[2])
    unit, _ = UNITS[measure]
    print(f'Microseconds per {unit}: {fabric}, {baseline}, and extra')
    groups = [
        (name, *(sum(r[n] for r in rows if of.match(r[0])) for n in (1, 2)))
        for name, of in GROUPS.items()
    ]
    for name, cost, base in (total, *groups, dearest, *rows[:25]):
        print(f'{name[-36:]:37}{cost:9.1f}{base:9.1f}{cost - base:9.1f}')


if __name__ == '__main__':
    programs.require('perf')
    compare(*sys.argv[1:])
