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
DATA = '/tmp/perf.data'
# A prime period cannot fall into step with the kernel's tick.
RECORD = (
    *('perf', 'record', '--quiet', '--all-cpus', '--no-buildid'),
    *('--event=cpu-clock', '--count=250007', f'--output={DATA}', '--'),
)


def profile(name: str) -> dict[str, float]:
    """Return each function's microseconds for a megabyte of TCP."""
    built = rig.build(fabrics.FABRICS[name])
    sender, receiver = built.guests
    recorded = local.LocalEndpoint(
        sender.address, (*RECORD, 'ip', 'netns', 'exec', sender.namespace)
    )
    with built.awake():
        built.check(fabrics.VM_TO_VM)
        mbit_s = probe.measure(model.TCP, recorded, receiver, SECONDS)
    report = programs.run(
        *('perf', 'report', '--stdio', f'--input={DATA}', '--comms=iperf3'),
        *('--kallsyms=/proc/kallsyms', '--fields=period,sym'),
    )
    cost_us: dict[str, float] = collections.defaultdict(float)
    for period_ns, mode, function in re.findall(
        r'^ *(\d+) +\[(.)\] (\S+)', report, re.MULTILINE
    ):
        key = function if mode == 'k' else '(user space)'
        cost_us[key] += int(period_ns) / 1000 / (mbit_s / 8 * SECONDS)
    return cost_us


def main() -> None:
    programs.require('perf')
    ours, alone = profile('internal'), profile('ovs')
    rows = [(name, ours[name], alone[name]) for name in {*ours, *alone}]
    rows.sort(key=lambda row: row[2] - row[1])
    total = ('(all)', sum(ours.values()), sum(alone.values()))
    dearest = max(rows, key=lambda row: row[2])
    print(f'{"microseconds per MB":36}{"internal":>9}{"ovs":>9}{"extra":>9}')
    for name, cost, base in (total, dearest, *rows[:25]):
        print(f'{name:36}{cost:9.1f}{base:9.1f}{cost - base:9.1f}')


if __name__ == '__main__':
    main()
