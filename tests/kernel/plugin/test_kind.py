# SPDX-License-Identifier: Apache-2.0
"""While OVSDB remembers a port, it keeps its kind of link."""

import time
from unittest import mock

from tests import compute_host

CHANGES = (('veth', 'internal'), ('internal', 'veth'))


class KindTest(compute_host.TestCase):
    def ports_from_before_a_switch(self):
        for kind, link_type in CHANGES:
            self.configure(link_type=kind)
            port = self.port().plug()
            self.configure(link_type=link_type)
            yield port, kind

    def test_through_a_replug(self):
        for port, kind in self.ports_from_before_a_switch():
            self.assertWired(port.plug(), kind)

    def test_through_a_hard_reboot(self):
        for port, kind in self.ports_from_before_a_switch():
            port.unplug()
            port.unplug()
            self.assertWired(port.plug(), kind)
            self.assertNotIn(f'internalport-kind-{port.id}', self.notes())

    def test_through_a_host_reboot_with_neutron_ovs_cleanup(self):
        for port, kind in self.ports_from_before_a_switch():
            # nova-compute plugs every port when it starts.
            port.plug()
            name = port.qvb if kind == 'internal' else port.qvo
            self.switch.vsctl('del-port', name)
            compute_host.ip(f'link delete {port.qbr}')
            if kind == 'veth':
                compute_host.ip(f'link delete {port.qvb}')
            self.assertWired(port.plug(), kind)
            port.unplug()
            self.assertNotIn(f'internalport-keep-{port.id}', self.notes())

    def test_through_a_host_reboot(self):
        for port, kind in self.ports_from_before_a_switch():
            name = port.qvb if kind == 'internal' else port.qvo
            self.switch.vsctl('set', 'Port', name, 'tag=7')
            self.reboot()
            self.assertNotIn(port.qbr, compute_host.links())
            self.assertWired(port.plug(), kind)
            self.assertEqual(7, self.row('Port', name)['tag'])

    def test_through_a_host_reboot_between_unplug_and_plug(self):
        port = self.port().plug('ovs')
        port.unplug()
        self.reboot()
        self.assertWired(port.plug(), 'veth')

    def test_a_day_after_its_unplug_a_port_is_new(self):
        back, gone = self.port().plug('ovs'), self.port().plug('ovs')
        self.switch.vsctl('set', 'Open_vSwitch', '.', 'external_ids:other=x')
        back.unplug()
        gone.unplug()
        self.assertEqual(3, len(self.notes()))
        with mock.patch('os_vif_internalport.host.notes.time') as clock:
            clock.time.return_value = time.time() + 24 * 3600 + 1
            self.assertWired(back.plug(), 'internal')
        self.assertEqual({'other': 'x'}, self.notes())
