# SPDX-License-Identifier: Apache-2.0
"""The half of the benchmark that runs in the lab: it prints events."""

import os
import platform
import sys

from os_vif_internalport.bench.lab import compute_host
from os_vif_internalport.bench.lab import fabrics
from os_vif_internalport.bench.lab import plan
from os_vif_internalport.bench.lab import programs
from os_vif_internalport.bench.lab import rig
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.scenario import runner


def carry_out(work: plan.Plan) -> None:
    rigs = {}
    # Secured fabrics come last: with Neutron imported, forks cost more.
    chosen = map(fabrics.named, work.cases)
    for fabric in sorted(chosen, key=lambda each: bool(each.firewall)):
        _say(plan.Event(building=fabric.name))
        rigs[fabric.name] = rig.build(fabric)
    facts = model.HostFacts(
        kernel=platform.release(),
        ovs=programs.run('ovs-vsctl', '--version').splitlines()[0].split()[-1],
        datapath=work.datapath,
        clock=work.clock,
        mtu_bytes=compute_host.MTU_BYTES,
        offloads=tuple(o for built in rigs.values() for o in built.offloads),
        cpus=len(os.sched_getaffinity(0)),
    )
    _say(plan.Event(host=facts))
    runner.run(
        work.cells,
        lambda cell: rigs[cell.case].measure(cell, work.method.seconds),
        work.method,
        lambda step: _say(
            plan.Event(measured=model.Series(step.cell, (step.sample,)))
        ),
    )


def _say(event: plan.Event) -> None:
    print(event.encode(), flush=True)


if __name__ == '__main__':
    try:
        carry_out(plan.Plan.decode(sys.argv[1]))
    except Exception as error:
        notes = getattr(error, '__notes__', [])
        _say(plan.Event(failure='\n'.join([str(error), *notes])))
        sys.exit(2)
