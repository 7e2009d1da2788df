# SPDX-License-Identifier: Apache-2.0
"""From any half-made state, plug and unplug reach the wanted one."""

import itertools
import random
from unittest import mock

from os_vif_internalport.wiring import steps
from tests import compute_host
from tests.compute_host import ip


class Killed(BaseException):
    """Like SIGKILL, this gives the plugin no chance to tidy up."""


def survives(operation, step_count):
    """Kill the operation after that many steps, if it takes as many."""
    take = steps.Step.take
    taken = itertools.count(1)

    def take_and_die(step, host):
        take(step, host)
        if next(taken) == step_count:
            raise Killed

    with mock.patch.object(steps.Step, 'take', take_and_die):
        try:
            operation()
        except Killed:
            return False
    return True


class InterruptedTest(compute_host.TestCase):
    def assertHostIsOffTheNetwork(self, port):
        devices = compute_host.links()
        for name in {port.qbr, port.qvb} & devices.keys():
            if 'UP' in devices[name]['flags']:
                self.assertIsolated(name)
                self.assertTrue(name == port.qbr or 'master' in devices[name])

    def interrupt_each_step(self, kind, first, then, bridge='br-int'):
        self.configure(link_type=kind)
        for step_count in range(1, 20):
            port = self.port(bridge=bridge)
            if first == 'unplug':
                port.plug()
            if survives(getattr(port, first), step_count):
                break
            self.assertHostIsOffTheNetwork(port)
            if then == 'plug':
                self.assertWired(port.plug(), kind)
            port.unplug()
            self.assertNothingLeft()
        port.unplug()
        self.assertGreater(step_count, 2, 'Too few steps were interrupted')

    def test_a_plug_is_finished_by_a_plug(self):
        self.interrupt_each_step('internal', 'plug', 'plug')
        self.interrupt_each_step('veth', 'plug', 'plug')

    def test_a_plug_is_undone_by_an_unplug(self):
        self.interrupt_each_step('internal', 'plug', 'unplug')
        self.interrupt_each_step('veth', 'plug', 'unplug')

    def test_an_unplug_is_finished_by_an_unplug(self):
        self.interrupt_each_step('internal', 'unplug', 'unplug', 'tbr-1')
        self.interrupt_each_step('veth', 'unplug', 'unplug')

    def test_an_unplug_is_undone_by_a_plug(self):
        self.interrupt_each_step('internal', 'unplug', 'plug', 'tbr-1')
        self.interrupt_each_step('veth', 'unplug', 'plug')


class DamagedTest(compute_host.TestCase):
    def test_a_plug_mends_any_mix_of_damage(self):
        vsctl = self.switch.vsctl
        # Whatever removes a device comes after what needs it.
        damage = [
            lambda p, row: ip(f'link set {p.qvb} down'),
            lambda p, row: ip(f'link set {p.qvb} nomaster'),
            lambda p, row: ip(f'link set {p.qvb} mtu 1400'),
            lambda p, row: ip(f'link set {p.qbr} down'),
            lambda p, row: ip(f'link set {p.qbr} type bridge ageing_time 900'),
            lambda p, row: ip(f'link set {p.qbr} type bridge stp_state 1'),
            lambda p, row: compute_host.run(
                'sysctl', f'net.ipv6.conf.{p.qbr}.disable_ipv6=0'
            ),
            lambda p, row: vsctl('clear', 'Interface', row, 'mtu_request'),
            lambda p, row: vsctl(
                'remove', 'Interface', row, 'external_ids', 'attached-mac'
            ),
            lambda p, row: ip(f'link delete {p.qbr}'),
            lambda p, row: vsctl('del-port', row),
        ]
        chance = random.Random(2013)
        for kind in ('internal', 'veth'):
            self.configure(link_type=kind)
            port = self.port(mtu=1450).plug()
            row = port.qvb if kind == 'internal' else port.qvo
            for _ in range(5):
                for index in sorted(chance.sample(range(len(damage)), 3)):
                    damage[index](port, row)
                self.assertWired(port.plug(), kind)
            port.unplug()
        self.assertNothingLeft()

    def test_a_plug_rewires_a_device_that_ovs_has_made_anew(self):
        port = self.port().plug()
        self.remove_datapath()
        self.switch.vswitchd.start()
        self.assertNotIn('master', compute_host.links()[port.qvb])
        self.assertWired(port.plug())

    def test_a_plug_moves_a_port_that_is_on_the_wrong_bridge(self):
        port = self.port(bridge='br-other').plug()
        port.vif.network.bridge = 'br-int'
        self.assertWired(port.plug())

    def test_of_two_rows_with_one_id_the_stale_one_goes(self):
        port = self.port().plug()
        self.switch.vsctl(
            *('--no-wait', 'add-port', 'br-int', port.qvo, '--', 'set'),
            *('Interface', port.qvo, f'external_ids:iface-id={port.id}'),
            f'external_ids:attached-mac="{port.mac}"',
        )
        self.assertWired(port.plug())

    def test_a_running_guests_lost_row_comes_back_on_the_dead_vlan(self):
        port = self.port().plug()
        ip(f'tuntap add {port.tap} mode tap')
        ip(f'link set {port.tap} master {port.qbr}')
        self.switch.vsctl('del-port', port.qvb)
        self.assertWired(port.plug())
        self.assertEqual(4095, self.row('Port', port.qvb)['tag'])
