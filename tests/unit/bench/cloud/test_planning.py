# SPDX-License-Identifier: Apache-2.0
"""What is settled before a cloud or a machine is touched."""

import dataclasses
import os

import fixtures

from os_vif_internalport.bench.cloud import remote
from os_vif_internalport.bench.cloud import runs
from os_vif_internalport.bench.cloud import spots
from os_vif_internalport.bench.measure import study
from tests.unit.bench.scenario import files

ROOM = 'pair, single_room, compute_nodes: 2'
ZONES = spots.hosts(['east', 'west'], 4)
CLOUD = dataclasses.replace(files.LAB, zones=ZONES)


class TestServerGroups(files.TestCase):
    def groups(self, accommodation):
        plan = self.read(ROOM, accommodation, bed=CLOUD)
        return [
            (
                group.policy,
                [f'{s} {ZONES[s.host]}'.strip() for s in group.spots],
            )
            for group in spots.groups(plan)
        ]

    def test_guests_with_a_host_each_are_kept_apart(self):
        self.assertEqual(
            [
                (
                    'anti-affinity',
                    ['client-1', 'server-1', 'client-2', 'server-2'],
                )
            ],
            self.groups('pair, single_room'),
        )

    def test_a_mixed_layout_holds_within_each_pair(self):
        for policy, accommodation in (
            ('affinity', 'pair, double_room, compute_nodes: 2'),
            ('anti-affinity', f'{ROOM}, density: 2'),
        ):
            self.assertEqual(
                [(policy, [f'client-{n}', f'server-{n}']) for n in (1, 2)],
                self.groups(accommodation),
            )

    def test_zones_are_honoured(self):
        self.assertEqual(
            [('anti-affinity', ['client-1 east', 'server-1 west'])],
            self.groups(f'{ROOM}, cross_az, zones: [east, west]'),
        )


class TestMachines(files.TestCase):
    def test_a_scenario_needs_no_deployment(self):
        deployment = files.SCENARIO.partition('deployment')[2].partition('exe')
        bed = remote.Machines(['a', 'b'], ()).abilities
        plan = self.read(f'deployment{deployment[0]}', '', bed=bed)
        self.assertEqual((study.Placement('a', 'b'),), plan.placements)


class TestThisMachine(files.TestCase):
    def test_a_run_is_known_to_be_live_killed_or_anothers(self):
        self.useFixture(
            fixtures.EnvironmentVariable('HOME', os.fspath(self.path.parent))
        )
        self.assertEqual(runs.ELSEWHERE, runs.state('run'))
        with runs.living('run'):
            self.assertEqual(runs.RUNNING, runs.state('run'))
        self.assertEqual(runs.KILLED, runs.state('run'))
