# SPDX-License-Identifier: Apache-2.0
"""Where the time goes, by perf."""

import collections
import re

from os_vif_internalport.bench.lab.sandbox import programs

_DATA = '/tmp/perf.data'
#: What goes before a command, to profile the machine while that runs.
RECORD = (
    *('perf', 'record', '--quiet', '--all-cpus', '--no-buildid'),
    # A prime period cannot fall into step with the kernel's tick.
    *('--event=cpu-clock', '--count=250007', f'--output={_DATA}', '--'),
)


def spent_us(command: str) -> dict[str, float]:
    """Return each function's time in the last record, in one program."""
    report = programs.run(
        *('perf', 'report', '--stdio', f'--input={_DATA}'),
        *('--show-total-period', '--kallsyms=/proc/kallsyms'),
        '--sort=comm,sym',
    )
    found: dict[str, float] = collections.defaultdict(float)
    for period_ns, mode, function in re.findall(
        rf' (\d+) +{re.escape(command)} +\[(.)\] (\S+)', report
    ):
        name = re.sub('^bpf_prog_[0-9a-f]+_', 'bpf:', function)
        found[name if mode == 'k' else '(user space)'] += int(period_ns) / 1000
    return found
