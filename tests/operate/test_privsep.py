# SPDX-License-Identifier: Apache-2.0
"""The daemon does only our work, whatever its caller asks."""

import errno
import multiprocessing
import re

from os_vif_internalport.host import openflow
from os_vif_internalport.kernel import devices
from os_vif_internalport.kernel import links
from tests import compute_host
from tests.compute_host import ip


def links_as_set():
    """The kernel works a device's state out from its flags, a second later."""
    return re.sub(r' state \w+|NO-CARRIER,', '', ip('link show'))


class NameTest(compute_host.TestCase):
    def test_no_entry_point_takes_a_name_that_is_not_a_ports(self):
        port, other = self.port().plug(), self.port().plug()
        ip('link add mgmt type bridge')
        index = compute_host.links()['mgmt']['ifindex']
        before = links_as_set()
        for name in ('mgmt', f'{port.qvb}\nlink delete mgmt', '../all', ''):
            for call, *arguments in (
                (devices.add_bridge, name),
                (devices.configure_bridge, name),
                (devices.add_veth, name, port.qvo, 1500),
                (devices.isolate, name),
                (devices.enslave, name, port.qbr),
                (devices.enslave, port.qvb, name),
                (devices.enslave, port.qvb, other.qbr),
                (devices.set_up, name, True),
                (devices.set_mtu, name, 1400),
                (devices.rename, port.qvb, name),
                (devices.delete, name, index),
                (devices.reconnect, {name: port.qbr}),
                (devices.reconnect, {port.qvb: name}),
                (openflow.has_local_ips, f'-{name}', 'tcp:127.0.0.1:6640'),
            ):
                error = self.assertRaises(OSError, call, *arguments)
                self.assertEqual(errno.EPERM, error.errno, (call, arguments))
        devices.delete(port.qbr, index)
        self.assertEqual(before, links_as_set())

    def test_any_error_arrives_readable(self):
        port = self.port().plug()
        error = self.assertRaises(OSError, devices.set_mtu, port.qbr, 'big')
        self.assertIn("'big'", error.strerror)


def churn():
    for _ in range(30):
        ip('link add churn type bridge')
        ip('link delete churn')


class DumpTest(compute_host.TestCase):
    def test_a_listing_is_whole_while_devices_come_and_go(self):
        names = {f'qbr{number:08x}-00' for number in range(60)}
        for name in names:
            ip(f'link add {name} group 7 type bridge')
        self.addCleanup(ip, 'link delete group 7')
        churning = multiprocessing.get_context('fork').Process(target=churn)
        churning.start()
        while churning.is_alive():
            self.assertEqual(names, links.read_all().keys())
