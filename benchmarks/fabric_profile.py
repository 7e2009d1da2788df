# SPDX-License-Identifier: Apache-2.0
"""Show, by function, what the internal port costs beyond OVS alone.

python -m os_vif_internalport.bench.lab --clock instruction -- \\
    python benchmarks/fabric_profile.py
"""

import collections
import re

from os_vif_internalport.bench.lab import fabrics
from os_vif_internalport.bench.lab import programs
from os_vif_internalport.bench.lab import rig
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.scenario import local
from os_vif_internalport.bench.traffic import probe

SECONDS = 6
BRIDGE = re.compile(r'_*br_|nbp_|maybe_deliver|fdb_|nf_hook_slow')
DATA = '/tmp/perf.data'
# A prime period cannot fall into step with the kernel's tick.
RECORD = (
    *('perf', 'record', '--quiet', '--all-cpus', '--no-buildid'),
    *('--event=cpu-clock', '--count=250007', f'--output={DATA}', '--'),
)


def profile(built: rig.Rig) -> dict[str, float]:
    """Return each function's microseconds for a megabyte of TCP."""
    sender, receiver = built.guests
    recorded = local.LocalEndpoint(
        sender.address, (*RECORD, 'ip', 'netns', 'exec', sender.namespace)
    )
    with built.awake(), rig.scheduling_for(model.TCP):
        built.check(fabrics.VM_TO_VM)
        mbit_s = probe.measure(model.TCP, recorded, receiver, SECONDS)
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
        cost_us[key] += int(period_ns) / 1000 / (mbit_s / 8 * SECONDS)
    return cost_us


def compare(internal: rig.Rig, ovs: rig.Rig) -> None:
    ours, alone = profile(internal), profile(ovs)
    rows = [(name, ours[name], alone[name]) for name in {*ours, *alone}]
    rows.sort(key=lambda row: row[2] - row[1])
    total = ('(all)', sum(ours.values()), sum(alone.values()))
    dearest = max(rows, key=lambda row: row[2])
    print(f'{"microseconds per MB":36}{"internal":>9}{"ovs":>9}{"extra":>9}')
    bridging = [row for row in rows if BRIDGE.match(row[0])]
    bridge = ('(bridge)', *(sum(row[n] for row in bridging) for n in (1, 2)))
    for name, cost, base in (total, bridge, dearest, *rows[:20]):
        print(f'{name:36}{cost:9.1f}{base:9.1f}{cost - base:9.1f}')


if __name__ == '__main__':
    programs.require('perf')
    compare(*(rig.build(fabrics.FABRICS[n]) for n in ('internal', 'ovs')))
