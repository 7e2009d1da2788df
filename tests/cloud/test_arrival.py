# SPDX-License-Identifier: Apache-2.0
"""Either part alone leaves a port no open moment when it comes to a host."""

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import probe

HOST = cloud.COMPUTE2

# All that a host forgets at a boot. Open vSwitch itself cannot restart here.
FORGET = """
for guest in $(virsh list --name); do virsh destroy "$guest"; done
for device in /sys/class/net/qbr* /sys/class/net/qvo*; do
    [ ! -e "$device" ] || ip link delete "${device##*/}"
done
for device in /sys/class/net/qvb*; do
    [ ! -e "$device" ] || ip link set "${device##*/}" down
done
nft flush ruleset
conntrack -F
for bridge in br-int br-tun; do ovs-ofctl del-flows $bridge; done
"""


@cloud.full_only
class NovaDriverAloneTest(cloud.TestCase):
    kind = 'internal'

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.use_class_fixture(cls.without_the_other_part())
        cls.use_class_fixture(
            configured.NovaOption(
                HOST, 'DEFAULT', 'resume_guests_state_on_host_boot', 'true'
            )
        )
        cls.guest = cls.use_class_fixture(cloud.Guest(HOST, boots=False))
        with probe.Probe(cls.guest.port) as cls.at_boot:
            cls.guest.boot()
            cls.at_boot.wait_until_passing()

    @classmethod
    def without_the_other_part(cls):
        return configured.StockFirewall(HOST)

    def attach(self, **attributes):
        port = self.guest.create_port(**attributes)
        with probe.Probe(port) as probed:
            self.hot_plug(self.guest, port)
            probed.wait_until_passing()
        self.assertEqual(self.kind, HOST.link_kind(port))
        return probed

    def test_at_a_guests_boot(self):
        self.assert_filtered(self.at_boot)

    def test_at_a_hot_plug(self):
        self.assert_filtered(self.attach())

    def test_a_port_without_port_security_is_open_as_asked(self):
        probed = self.attach(
            is_port_security_enabled=False, security_group_ids=[]
        )
        self.assertGreater(probed.leaked, 0)

    def test_at_the_hosts_boot(self):
        boot_id = self.guest.boot_id()
        HOST.service('stop', 'nova-compute', cloud.AGENT)
        HOST.run('sh', '-ec', FORGET)
        with probe.Probe(self.guest.port) as probed:
            # The worse order: the guest runs before the agent starts.
            HOST.service('start', 'nova-compute')
            self.guest.wait_for_status('ACTIVE')
            HOST.service('start', cloud.AGENT)
            self.assert_plugged(HOST, self.guest.port, self.kind)
            probed.wait_until_passing()
        self.assert_filtered(probed)
        self.guest.wait_for_ssh()
        self.assertNotEqual(boot_id, self.guest.boot_id())


class FirewallAloneTest(NovaDriverAloneTest):
    kind = 'veth'

    @classmethod
    def without_the_other_part(cls):
        driver = 'libvirt.LibvirtDriver'
        return configured.NovaOption(HOST, 'DEFAULT', 'compute_driver', driver)
