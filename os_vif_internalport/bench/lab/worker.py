# SPDX-License-Identifier: Apache-2.0
"""Carries out a job inside the lab, and prints its events."""

from collections.abc import Iterator
import json
import os
import platform
import sys

import msgspec

from os_vif_internalport.bench.lab import job as job_
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import paths
from os_vif_internalport.bench.lab.network import qemu_guest
from os_vif_internalport.bench.lab.network import topologies
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model

_GUESTS = {'namespace': guest.Guest, 'qemu': qemu_guest.QemuGuest}


def _build(
    plan: study.Study, fabric: fabrics.Fabric, kind: type[guest.Guest]
) -> cases.Built:
    chosen = list(dict.fromkeys(test.path for test in plan.tests))
    names = [case.name for case in plan.cases]
    if not (fabric.link and fabrics.are_clouds(names, chosen)):
        return cases.build(fabric, kind)
    cloud = paths.build(fabric, list(filter(fabric.has, chosen)), kind)
    if fabric.has_bypass:
        paths.require_bypass(cloud, fabric.name)
    return cloud


def _events(job: job_.Job) -> Iterator[rounds.Event]:
    plan, kind, built = job.plan, _GUESTS[job.guests], {}
    # Cases with a firewall come last: with Neutron imported, forks cost more.
    for case in sorted(plan.cases, key=lambda case: bool(case.firewall)):
        yield f'Building {case.name}'
        if plan.topology == fabrics.TOPOLOGY:
            built[case.name] = _build(plan, fabrics.named(case.name), kind)
        else:
            built[case.name] = topologies.build(plan, case, kind)
    yield model.HostFacts(
        kernel=platform.release(),
        ovs=programs.run('ovs-vsctl', '--version').splitlines()[0].split()[-1],
        datapath=job.datapath,
        clock=job.clock,
        mtu_bytes=plan.cases[0].mtu,
        offloads=tuple(o for each in built.values() for o in each.offloads),
        cpus=len(os.sched_getaffinity(0)),
    )
    yield from rounds.play(plan, cases.TestBed(built))


if __name__ == '__main__':
    try:
        for event in _events(msgspec.json.decode(sys.argv[1], type=job_.Job)):
            body = json.dumps(event, default=vars)
            print(type(event).__name__, body, flush=True)
    except Exception as error:
        cause = '\n'.join([str(error), *getattr(error, '__notes__', [])])
        print(job_.FAILURE, json.dumps(cause))
        sys.exit(2)
