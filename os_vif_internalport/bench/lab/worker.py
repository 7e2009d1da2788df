# SPDX-License-Identifier: Apache-2.0
"""The half of the benchmark that runs in the lab: it prints events."""

from collections.abc import Iterable
import os
import platform
import sys

from os_vif_internalport.bench.lab import plan
from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import qemu_guest
from os_vif_internalport.bench.lab.network import rig
from os_vif_internalport.bench.lab.network import sites
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import play
from os_vif_internalport.bench.measure import runner
from os_vif_internalport.bench.results import model

_GUESTS = {'namespace': guest.Guest, 'qemu': qemu_guest.QemuGuest}


def compare_fabrics(work: plan.Plan) -> None:
    rigs = {}
    # Secured fabrics come last: with Neutron imported, forks cost more.
    chosen = map(fabrics.named, work.cases)
    for fabric in sorted(chosen, key=lambda each: bool(each.firewall)):
        _say(plan.Event(building=fabric.name))
        rigs[fabric.name] = rig.build(fabric, _GUESTS[work.guests])
    _say_facts(work, compute_host.MTU_BYTES, rigs.values())
    runner.run(
        work.cells,
        lambda cell: rigs[cell.case].measure(cell, work.method.seconds),
        work.method,
        lambda step: _say(
            plan.Event(measured=model.Series(step.cell, (step.sample,)))
        ),
    )


def play_study(work: plan.StudyPlan) -> None:
    built = {}
    for case in work.study.cases:
        _say(plan.Event(building=case.name))
        built[case.name] = sites.build(work.study, case, _GUESTS[work.guests])
    _say_facts(work, work.study.cases[0].mtu, built.values())
    for seen in play.play(work.study, sites.Sites(built), work.seed):
        _say(plan.Event(observed=seen))


def _say_facts(
    work: plan.Plan | plan.StudyPlan,
    mtu_bytes: int,
    built: Iterable[rig.Rig | sites.Site],
) -> None:
    facts = model.HostFacts(
        kernel=platform.release(),
        ovs=programs.run('ovs-vsctl', '--version').splitlines()[0].split()[-1],
        datapath=work.datapath,
        clock=work.clock,
        mtu_bytes=mtu_bytes,
        offloads=tuple(offload for b in built for offload in b.offloads),
        cpus=len(os.sched_getaffinity(0)),
    )
    _say(plan.Event(host=facts))


def _say(event: plan.Event) -> None:
    print(event.encode(), flush=True)


if __name__ == '__main__':
    try:
        if sys.argv[1] == plan.StudyPlan.__name__:
            play_study(plan.StudyPlan.decode(sys.argv[2]))
        else:
            compare_fabrics(plan.Plan.decode(sys.argv[2]))
    except Exception as error:
        notes = getattr(error, '__notes__', [])
        _say(plan.Event(failure='\n'.join([str(error), *notes])))
        sys.exit(2)
