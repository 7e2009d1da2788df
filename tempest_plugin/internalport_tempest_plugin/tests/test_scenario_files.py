# SPDX-License-Identifier: Apache-2.0
"""A test for each file in ``[internalport] scenario_files``."""

import dataclasses
import pathlib
import re
import uuid

from tempest import config
from tempest.lib import decorators

from internalport_tempest_plugin import studies
from internalport_tempest_plugin.tests import base
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import summary
from os_vif_internalport.bench.scenario import records

CONF = config.CONF

_IDS = uuid.UUID('0e0c7a6d-52f4-4b7c-9f0b-6d1f3b1c8a42')


def _play(test: base.Scenario, file: str, name: str) -> None:
    plan = studies.read(file, test.compute.zones)
    if plan.topology == 'qos':
        test.require_qos()
    deployed: studies.Deployment = test.useFixture(
        studies.Deployment(test.os_admin, test.project, test.compute, plan)
    )
    for server in deployed.servers if plan.topology == 'qos' else ():
        test.limit(server.port, 'egress', study.QOS_KBIT_S, burst_s=1)
    host, port = deployed.servers[0].host, deployed.servers[0].port
    facts = host.facts(port.device('qvb'), port.network.mtu)
    settings = host.settings()
    seen = []
    try:
        for observation in rounds.play(plan, deployed.bed):
            seen.append(observation)
    finally:
        result = records.judge(
            plan, seen, summary.summarise(plan, seen, facts)
        )
        test.publish(name, dataclasses.replace(result, settings=settings))
    failures = [
        f'SLA failed in {check.subject}: {check.rule}, but {check.detail}'
        for check in result.checks
        if not check.passed
    ]
    if failures:
        test.fail('\n'.join(failures))


def _add_class(file: str) -> None:
    """Each file gets a class, and so a project and servers of its own."""
    name = re.sub(r'\W', '_', pathlib.Path(file).stem, flags=re.ASCII)
    while f'Scenario_{name}' in globals():
        name += '_again'

    def run(self: base.Scenario) -> None:
        _play(self, file, name)

    members = {
        '__module__': __name__,
        f'test_{name}': decorators.idempotent_id(str(uuid.uuid5(_IDS, name)))(
            run
        ),
    }
    made = type(f'Scenario_{name}', (base.Scenario,), members)
    globals()[made.__name__] = decorators.serial(made)


for _file in CONF.internalport.scenario_files:
    _add_class(_file)
