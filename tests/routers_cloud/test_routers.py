# SPDX-License-Identifier: Apache-2.0
"""Tempest finds the namespace of a distributed or highly available router."""

from tests.cloud import cloud
from tests.cloud import test_tempest


class RoutersTest(test_tempest.TempestTestCase):
    def test_tempest_sends_through_the_right_namespace(self):
        network = cloud.api().network
        router = network.create_router(name='default')
        network.delete_router(router)
        self.assertTrue(
            router.is_distributed or router.is_ha,
            'this takes "tools/cloud up --routers distributed", or "ha"',
        )
        said = self.tempest('test_the_networks_mtu|test_router_to_vm', 0, 1)
        self.assertIn('Passed: 1', said)
