# SPDX-License-Identifier: Apache-2.0
"""A host whose agent runs the QoS extension has veths, and right limits."""

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import probe as probe_
from tests.cloud import test_features
from tests.cloud import test_tempest

HOST = cloud.COMPUTE2


def give_policy(test, port):
    network = cloud.api().network
    policy = network.create_qos_policy(name='limited')
    test.addCleanup(network.delete_qos_policy, policy)
    network.update_port(port.id, qos_policy_id=policy.id)
    test.addCleanup(network.update_port, port.id, qos_policy_id=None)
    return policy


class QosTest(test_tempest.TempestTestCase):
    def test_ports_have_veths_before_they_have_limits(self):
        network = cloud.api().network
        guest = self.useFixture(cloud.Guest(HOST))
        old = guest.port
        self.assert_plugged(HOST, old, 'internal')
        assert_alive = self.open_connection(guest)
        with probe_.Probe(old) as probe:
            self.useFixture(configured.Qos(HOST))
            HOST.wait_for_veth(old)
            assert_alive()
        self.assert_filtered(probe)
        because = test_features.status(old)['veth_because']
        self.assertIn('QoS extension', because)

        # The agent must know the port by its new name to follow its policy.
        policy = give_policy(self, old)
        network.create_qos_dscp_marking_rule(policy, dscp_mark=26)
        network.create_qos_bandwidth_limit_rule(policy, max_kbps=7000)
        self.wait_for_limit(old)
        cloud.wait_until(
            lambda: '26->ip_dscp' in HOST.flows_from(old), 'the port marks'
        )

        new = guest.create_port(qos_policy_id=policy.id)
        self.addCleanup(network.update_port, new.id, qos_policy_id=None)
        # Not hot_plug, which allows no note: a veth's kind is kept for a day.
        compute = cloud.api().compute
        compute.create_server_interface(guest.id, port_id=new.id)
        self.addCleanup(compute.delete_server_interface, new.id, guest.id)
        self.assert_plugged(HOST, new, 'veth')
        self.wait_for_limit(new)

    def wait_for_limit(self, port):
        cloud.wait_until(
            lambda: HOST.interface(port, 'ingress_policing_rate') == '7000',
            'the port has its limit',
        )

    @cloud.full_only
    def test_tempest_finds_that_limits_hold(self):
        for host in cloud.HOSTS:
            self.useFixture(configured.Qos(host))
        said = self.tempest('limit_holds', 0, unjudged=1, qos='true')
        self.assertIn('Passed: 1', said)
