# SPDX-License-Identifier: Apache-2.0
"""Our Tempest plugin, on a host with ``--bypass all``."""

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import test_tempest

GAIN = 'test_the_routed_gain'


class BypassTempestTest(test_tempest.TempestTestCase):
    def assert_passes(self, **kind):
        for name, value in kind.items():
            self.useFixture(configured.NeutronOption('DEFAULT', name, value))
        router = cloud.api().network.create_router()
        cloud.api().network.delete_router(router)
        self.assertEqual(not kind, router.is_distributed)
        self.assertEqual('l3_ha' in kind, router.is_ha)
        self.assertIn('Passed: 1', self.tempest(GAIN, 0, bypass='true'))
        self.assertIn('passed: in udp', self.verdicts('bypass'))
        self.assertIn('Passed: 6', self.tempest('test_behaviour', 0))

    def test_it_passes_under_distributed_routers(self):
        self.assert_passes()

    def test_it_passes_under_highly_available_routers(self):
        self.assert_passes(router_distributed=False, l3_ha=True)

    def test_it_passes_under_legacy_routers(self):
        self.assert_passes(router_distributed=False)

    def test_without_the_bypass_it_fails(self):
        self.useFixture(
            configured.AgentOption(
                cloud.COMPUTE2, 'securitygroup', 'bpf_bypass', 'none'
            )
        )
        said = self.tempest(GAIN, 1, bypass='true')
        self.assertIn('the bypass is not taken: 0% of the packets', said)

    def test_links_are_compared_with_the_bypass_held_aside(self):
        # With it, a veth without offloads would be as fast as any link.
        self.assertIn('Passed: 1', self.tempest('test_vm_to_vm', 0))
        self.assertRegex(
            self.verdicts('vm-to-vm'), r'passed: .* of veth-no-offloads \('
        )
        mirrors = cloud.COMPUTE2.output('ovs-vsctl', 'list', 'Mirror')
        self.assertEqual('', mirrors)
