# SPDX-License-Identifier: Apache-2.0
"""Tempest's tests of behaviour, ours and upstream's, on this datapath."""

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import test_tempest

# A container has only the key of its image, which Tempest's client tries next.
WITH_KEY = ('ssh-agent', 'sh', '-ec', 'ssh-add -q; exec "$@"', 'sh')


class BehaviourTest(test_tempest.TempestTestCase):
    def test_ours_pass(self):
        said = self.tempest('test_behaviour', 0)
        self.assertIn(f'Passed: {6 if cloud.BPF else 7}', said)

    def test_with_the_qos_extension_an_egress_limit_holds(self):
        self.useFixture(configured.Qos(cloud.COMPUTE2))
        said = self.tempest('test_an_egress_limit_holds', 0, qos='true')
        self.assertIn('Passed: 1', said)

    def test_upstreams_security_group_scenarios_pass(self):
        # Upstream's tests cannot choose a host.
        compute = cloud.api().compute
        [other] = compute.services(binary='nova-compute', host='compute1')
        compute.disable_service(other)
        self.addCleanup(compute.enable_service, other)
        image = f'OS_COMPUTE__IMAGE_REF={cloud.image_id("container")}'
        self.assert_upstreams_security_groups_pass(('env', image, *WITH_KEY))
