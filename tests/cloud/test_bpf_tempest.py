# SPDX-License-Identifier: Apache-2.0
"""Tempest's scenarios, ours and upstream's, where only BPF filters."""

from tests.cloud import cloud
from tests.cloud import test_bpf
from tests.cloud import test_tempest

BEHAVIOUR = 'test_behaviour(?!.*are_indexed)|ingress_limit|arrives_filtered'
SECURITY_GROUPS = (
    'test_cross_tenant_traffic',
    'test_in_tenant_traffic',
    'test_multiple_security_groups',
    'test_port_security_disable_security_group',
    'test_port_update_new_security_group',
)


@cloud.full_only
class BpfTempestTest(test_tempest.TempestTestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        for host in cloud.HOSTS:
            cls.use_class_fixture(test_bpf.BpfAlone(host))

    def test_our_behaviour_tests_pass(self):
        # The userspace datapath holds no egress limit, with any firewall.
        self.assertIn('Passed: 8', self.tempest(BEHAVIOUR, 0, unjudged=1))

    def test_upstreams_security_group_scenarios_pass(self):
        for method in SECURITY_GROUPS:
            self.assert_upstream_passes(
                'test_security_groups_basic_ops',
                'TestSecurityGroupsBasicOps',
                method,
            )
