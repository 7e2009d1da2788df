# SPDX-License-Identifier: Apache-2.0
"""Each fault is named with its port, and is forgotten once it is gone."""

from os_vif import exception

from os_vif_internalport.bench.lab.network import switch
from os_vif_internalport.host import host
from os_vif_internalport.kernel import locks
from tests import compute_host
from tests.compute_host import ip

# Long enough for a plug that meets no fault, in a busy lab VM.
TIMEOUT_S = 8


class FaultTestCase(compute_host.TestCase):
    def assertFails(self, operation, cause):
        error = self.assertRaises(exception.ExceptionBase, operation)
        self.assertIn(f'Port {operation.__self__.id}: ', str(error))
        self.assertIn(cause, str(error))


class ForeignTest(FaultTestCase):
    def test_a_foreign_device_is_named_and_never_deleted(self):
        for name, kind in (
            ('qbr', 'veth peer name other'),
            ('qvb', 'bridge'),
            ('qvb', 'veth peer name other'),
            ('qvo', 'veth peer name other'),
        ):
            port = self.port()
            name = getattr(port, name)
            ip(f'link add {name} type {kind}')
            before = compute_host.ip('link show')
            cause = f'{name} is held by a foreign {kind.split()[0]} device'
            self.assertFails(port.plug, cause)
            self.assertFails(port.unplug, cause)
            self.assertEqual(before, compute_host.ip('link show'))

            ip(f'link delete {name}')
            self.assertWired(port.plug())
            port.unplug()
            self.assertNothingLeft()

    def test_a_port_whose_id_starts_alike_is_left_alone(self):
        first = self.port().plug()
        second = self.port(first.id[:11] + self.port().id[11:])
        self.assertFails(second.plug, f'belongs to port {first.id}')
        self.assertFails(second.unplug, f'belongs to port {first.id}')
        self.assertWired(first)

    def test_an_ovs_port_of_our_name_without_an_id_is_foreign(self):
        port = self.port()
        self.switch.vsctl(
            *f'add-port br-int {port.qvb} -- set Interface {port.qvb} '
            'type=internal'.split()
        )
        for operation in (port.plug, port.unplug):
            self.assertFails(operation, f'the OVS port {port.qvb} on br-int')
        self.assertIn(port.qvb, compute_host.links())

    def test_a_row_of_another_name_with_our_id_gets_no_twin(self):
        port = self.port()
        self.switch.vsctl(
            *('--no-wait', 'add-port', 'br-int', port.tap, '--', 'set'),
            *('Interface', port.tap, f'external_ids:iface-id={port.id}'),
        )
        self.assertFails(port.plug, f'the OVS port {port.tap} on br-int')
        self.switch.vsctl('del-port', port.tap)
        self.assertWired(port.plug())


class NoDatapathTest(FaultTestCase):
    def test_the_plug_names_the_module_and_is_undone(self):
        port = self.port(bridge='br-new', datapath='system')
        without = switch.Switch(
            self.switch.directory, vswitchd_args=['--disable-system']
        )
        self.remove_datapath()
        without.vswitchd.start()
        try:
            self.assertFails(port.plug, 'openvswitch module')
            self.assertNotIn(port.qbr, compute_host.links())
            self.assertEqual('', self.switch.vsctl('list-ports', 'br-new'))
        finally:
            without.vswitchd.stop()
            self.switch.vswitchd.start()
        self.assertWired(self.port(port.id, bridge='br-new').plug())


class IsolationTest(FaultTestCase):
    def setUp(self):
        super().setUp()
        self.configure(ovs_vsctl_timeout=TIMEOUT_S)
        self.no_answer = f'did not answer within {TIMEOUT_S} s'
        # Each test starts without a connection, and leaves none running.
        hosts = {}
        self.patch(host, '_hosts', hosts)
        self.addCleanup(self.disconnect, hosts)

    def disconnect(self, hosts):
        for each in hosts.values():
            if api := each.ovsdb._api:
                api.ovsdb_connection.stop()

    def test_ovsdb_down_before_and_after_the_first_plug(self):
        port = self.port()
        for operation in (port.plug, port.unplug):
            self.switch.database.stop()
            self.assertFails(operation, self.no_answer)
            self.switch.database.start()
            # This returns once ovs-vswitchd has found the database again.
            self.switch.vsctl('set', 'Open_vSwitch', '.', 'external_ids:a=b')
            operation()
        self.assertNothingLeft()

    def test_ovsdb_paused_before_and_after_the_first_plug(self):
        port = self.port()
        for operation in (port.plug, port.plug, port.unplug):
            with compute_host.paused(self.switch.database):
                self.assertFails(operation, self.no_answer)
            operation()
        self.assertNothingLeft()

    def test_ovs_vswitchd_paused(self):
        port = self.port()
        for operation in (port.plug, port.unplug):
            with compute_host.paused(self.switch.vswitchd):
                self.assertFails(operation, 'ovs-vswitchd did not apply')
            operation()
        self.assertNothingLeft()

    def test_a_lock_that_is_not_released(self):
        self.patch(host, '_MIN_LOCK_WAIT_S', 0)
        port = self.port()
        with locks.hold(port.qvb, 1):
            self.assertFails(port.plug, 'lock was not released')
        self.assertWired(port.plug())

    def test_a_connection_string_without_its_scheme(self):
        self.configure(ovsdb_connection='/run/openvswitch/db.sock')
        self.assertFails(self.port().plug, 'should be like "unix:PATH"')
