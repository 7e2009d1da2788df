# SPDX-License-Identifier: Apache-2.0

import os
import pathlib
import signal

import fixtures
import testtools

from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import switch


class SwitchTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.switch = switch.Switch(self.useFixture(fixtures.TempDir()).path)
        self.addCleanup(self.switch.stop)
        self.switch.start()
        self.switch.vsctl('add-br', 'br-lab')

    def test_the_kernel_forwards_between_guests_at_their_mtu(self):
        guests = [
            guest.Guest(
                f'lab-{n}',
                None,
                f'fa:16:3e:00:00:0{n}',
                [f'192.0.2.{n}/24'],
                mtu=9000,
            )
            for n in (1, 2)
        ]
        for vm in guests:
            vm.create()
            self.addCleanup(vm.destroy)
            self.switch.vsctl('add-port', 'br-lab', vm.tap)
        ping = ['ping', '-c1', '-w30', '-Mdo', '-s8972', guests[1].address]
        done = guests[0].run(ping, 120)
        self.assertEqual(0, done.status, done.output)
        self.assertIn('system@ovs-system', self.switch.appctl('dpif/show'))

    def test_the_database_survives_a_restart(self):
        self.switch.database.stop()
        self.switch.database.start()
        self.assertEqual('br-lab', self.switch.vsctl('list-br'))

    def test_stopping_even_a_paused_switch_removes_its_devices(self):
        device = pathlib.Path('/sys/class/net/br-lab')
        self.assertTrue(device.exists())
        os.kill(self.switch.vswitchd.pid, signal.SIGSTOP)
        self.switch.stop()
        self.assertFalse(device.exists())
