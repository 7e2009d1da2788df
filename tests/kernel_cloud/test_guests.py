# SPDX-License-Identifier: Apache-2.0
"""Real nova-compute and Neutron's agent meet a real internal port."""

import json

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import probe

HOST = cloud.COMPUTE2
# A guest inside an emulated host can take no more.
RATE = 200 // cloud.PATIENCE
HAS_KVM = 'grep -qwE "vmx|svm" /proc/cpuinfo && test -c /dev/kvm'


class QemuGuestTest(cloud.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        # Emulated twice over, a guest can drown in its own timer's ticks.
        lacks_kvm = HOST.run('sh', '-c', HAS_KVM, check=False).returncode
        cls.use_class_fixture(
            configured.NovaOption(
                HOST, 'libvirt', 'virt_type', 'qemu' if lacks_kvm else 'kvm'
            )
        )
        cls.guest = cls.use_class_fixture(cloud.Guest(HOST))
        cls.port = cls.guest.port

    def kernel_kind(self, prefix):
        name = cloud.device(prefix, self.port)
        [link] = json.loads(
            HOST.output('ip', '-json', '-d', 'link', 'show', name)
        )
        return link['linkinfo']['info_kind']

    def test_it_boots_on_an_internal_port_of_the_kernel(self):
        self.assert_plugged(HOST, self.port, 'internal')
        self.assertEqual('openvswitch', self.kernel_kind('qvb'))
        self.assertEqual('tun', self.kernel_kind('tap'))
        # The image knows no other way to an address and an MTU than DHCP.
        shown = self.guest.run('ip address show eth0').stdout
        self.assertIn(f'inet {cloud.address(self.port)}/24', shown)
        self.assertIn('mtu 1450', shown)
        HOST.run('internalport', 'check', '--switched')

    def test_its_security_group_decides_what_passes(self):
        network = cloud.api().network
        with probe.Probe(self.port, rate=RATE) as probed:
            cloud.wait_until(lambda: probed.passed > 100, 'the probe passes')
            self.assert_filtered(probed)

            rule = network.create_security_group_rule(
                security_group_id=self.guest.security_group.id,
                direction='ingress',
                protocol='udp',
                port_range_min=cloud.CLOSED_UDP_PORT,
                port_range_max=cloud.CLOSED_UDP_PORT,
            )
            try:
                cloud.wait_until(lambda: probed.leaked, 'the rule applies')
            finally:
                network.delete_security_group_rule(rule)
            probed.wait_until_closed()

    def test_ten_conversions_leak_nothing_and_keep_a_connection(self):
        assert_alive = self.open_connection(self.guest)
        with probe.Probe(self.port, rate=RATE, limit_s=1800) as probed:
            for kind in ('veth', 'internal') * 5:
                HOST.run(
                    *('cloud-internalport', 'convert', '--to', kind),
                    *('--port', self.port.id),
                )
                self.assertEqual(kind, HOST.link_kind(self.port))
                probed.wait_until_passing()
                assert_alive()
        print(f'[{probed.leaked} leaked, {probed.passed} passed]', flush=True)
        self.assert_filtered(probed)
        self.assert_plugged(HOST, self.port, 'internal')
