# SPDX-License-Identifier: Apache-2.0
"""A VIF that could not be wired is refused before the host is touched."""

from os_vif import exception
from os_vif import objects
import testtools

from os_vif_internalport import plugin
from tests import ports


class BadVIFTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.plugin = plugin.InternalPortPlugin.load('internalport')
        self.port = ports.Port()
        self.vif = self.port.vif

    def assertRefused(self, cause, operations=('plug', 'unplug')):
        for operation in operations:
            error = self.assertRaises(
                exception.ExceptionBase,
                getattr(self.plugin, operation),
                self.vif,
                self.port.instance,
            )
            self.assertIn(f'Port {self.vif.id}: ', str(error))
            self.assertIn(cause, str(error))

    def test_without_a_profile(self):
        del self.vif.port_profile
        self.assertRefused('no port profile')

    def test_with_another_switchs_profile(self):
        self.vif.port_profile = objects.vif.VIFPortProfile8021Qbh()
        self.assertRefused('is a VIFPortProfile8021Qbh')

    def test_without_an_interface_id(self):
        del self.vif.port_profile.interface_id
        self.assertRefused('no interface id')

    def test_without_a_network(self):
        self.vif.network = None
        self.assertRefused('no network')
        del self.vif.network
        self.assertRefused('no network')

    def test_without_an_integration_bridge(self):
        del self.vif.network.bridge
        self.assertRefused('no bridge in its network')

    def test_without_a_mac_address(self):
        self.vif.address = None
        self.assertRefused('no MAC address', ['plug'])

    def test_with_an_mtu_that_no_device_takes(self):
        for mtu in (-1, 67, 65536):
            self.vif.network.mtu = mtu
            self.assertRefused(f'MTU of {mtu} is not between', ['plug'])

    def test_with_a_bridge_name_that_no_device_takes(self):
        for name in ('../all', 'qbr 1', 'q' * 16, 'qbr%d'):
            self.vif.bridge_name = name
            self.assertRefused('cannot name a device')

    def test_that_is_not_hybrid(self):
        self.vif = self.port.without_hybrid_plug()
        self.assertRefused('it is a VIFOpenVSwitch', ['plug'])
        self.vif = objects.vif.VIFVHostUser(id=self.port.id)
        self.assertRefused('it is a VIFVHostUser')
