# SPDX-License-Identifier: Apache-2.0
"""Each part of the contract has a test that a planted fault makes fail."""

import os
import pathlib
import re
import unittest

from os_vif_internalport.bpf.bypass import routers
from os_vif_internalport.bpf.bypass import switch
from os_vif_internalport.kernel import ipsec
from os_vif_internalport.kernel import tc
from tests.bypass import agent
from tests.bypass import test_changes
from tests.bypass import test_obstacles
from tests.bypass import test_paths
from tests.bypass import test_tenants

#: It has a folder for each fault in C, with the object. See machines.py.
OBJECTS = 'INTERNALPORT_TEST_OBJECTS'
#: By the start of the test's name: the file, what is right, and what is wrong.
IN_C = {
    'a_marking': ('replay.h', ' + route->checksum_change', ''),
    'rules_hold': ('replay.h', ')) == PASSES', ')) < 9'),
    'what_a_guest_forges': (
        'entering.h',
        '!are_same(&in->head',
        '0 && !are_same(&in->head',
    ),
    'a_flow_to_a_tunnels': (
        'leaving.h',
        'tuple->protocol == UDP',
        'tuple->protocol == 0',
    ),
    'a_routers_route': (
        'route.h',
        'PERIOD_NS 90000000',
        'PERIOD_NS 9000000000',
    ),
    'a_router_keeps': ('entering.h', 'sample->size <=', '1 <='),
    'it_ends_while': ('entering.h', 'now_ns < ONCE(given->until_ns)', 'true'),
    'nor_do_they': ('leaving.h', 'neighbour_at(mac) == NO_NEIGHBOUR', 'mac'),
    'no_packet_overtakes': (
        'entering.h',
        'route->sent == route->seen',
        'route->seen',
    ),
    'a_stranger_gets': (
        'entering.h',
        '!is_answered(origin, tuple)',
        'is_answered(origin, tuple) * 0',
    ),
    'a_tenant_with': (
        'route.h',
        'origin << ROUTE_BITS |',
        '~origin << ROUTE_BITS |',
    ),
    'short_connections': ('entering.h', 'PATIENCE 31', 'PATIENCE 1'),
    'connections_and': (
        'entering.h',
        'route->packets++',
        'route->packets += 0',
    ),
}
IN_PYTHON = {
    'a_meter_of_20': lambda: setattr(switch, '_METERED', re.compile('never')),
    'mirror': switch._OBSERVERS.clear,
    'policing': lambda: tc.PLAIN_QDISCS.add('ingress'),
    'fwaas': routers._EXTENSIONS.clear,
    'ipsec': lambda: setattr(ipsec.Policies, 'exist', lambda self: False),
}
CASES = (
    test_changes.ChangeTest,
    test_obstacles.ObstacleTest,
    test_paths.PathTest,
    test_tenants.TenantTest,
)


class FaultTest(unittest.TestCase):
    def assertCaught(self, start, fault):
        [(its, name)] = (
            (each, name)
            for each in CASES
            for name in dir(each)
            if name.startswith(f'test_{start}')
        )
        faulty = type(its.__name__, (its,), {'prepare': staticmethod(fault)})
        result = unittest.TestResult()
        unittest.TestSuite([faulty(name)]).run(result)
        self.assertEqual((1, []), (result.testsRun, result.errors))
        self.assertTrue(result.failures)
        # As it would if the faulty program did not load.
        self.assertNotRegex(result.failures[0][1], 'in (setUp|warm)')

    def test_in_c(self):
        for start in IN_C:
            with self.subTest(start):
                path = pathlib.Path(os.environ[OBJECTS], start, 'bypass.o')
                self.assertCaught(start, agent.with_object(path))

    def test_in_python(self):
        for start, fault in IN_PYTHON.items():
            with self.subTest(start):
                self.assertCaught(start, fault)
