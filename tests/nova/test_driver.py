# SPDX-License-Identifier: Apache-2.0
"""From Nova's own VIF model to a wired port, through Nova's own classes."""

import pathlib
import shutil
import sys
from unittest import mock
import uuid

import fixtures
from nova import context
from nova import exception
from nova import objects
from nova.compute import manager
import nova.conf
from nova.network import model
from nova.virt import driver
from nova.virt import fake
from nova.virt.libvirt import vif as libvirt_vif
from os_vif import exception as os_vif_exception
from oslo_privsep import priv_context

from os_vif_internalport.host import presence
from tests import compute_host

objects.register_all()

ROOTWRAP_CONF = '/run/rootwrap.conf'


def nova_vif(port, hybrid=True):
    network = model.Network(
        id=str(uuid.uuid4()),
        bridge=port.vif.network.bridge,
        mtu=port.vif.network.mtu,
    )
    return model.VIF(
        id=port.id,
        address=port.mac,
        type='ovs',
        devname=port.tap,
        network=network,
        delegate_create=True,
        details={
            'ovs_hybrid_plug': hybrid,
            'port_filter': True,
            'datapath_type': port.vif.port_profile.datapath_type,
        },
    )


def instance_with(*vifs):
    return objects.Instance(
        id=1,
        uuid=str(uuid.uuid4()),
        project_id='project',
        display_name='guest',
        host=nova.conf.CONF.host,
        vm_state='active',
        task_state=None,
        power_state=1,
        info_cache=objects.InstanceInfoCache(
            network_info=model.NetworkInfo(vifs)
        ),
    )


class DriverTest(compute_host.TestCase):
    may_be_guarded = True

    def start_privsep(self):
        # As nova-compute does it, where sudoers allows only nova-rootwrap.
        programs = pathlib.Path(sys.executable).parent
        pathlib.Path(ROOTWRAP_CONF).write_text(
            f'[DEFAULT]\nfilters_path=/none\nexec_dirs={programs}\n'
        )
        self.useFixture(fixtures.MonkeyPatch('sys.argv', ['nova-compute']))
        nova.conf.CONF([], default_config_files=[], default_config_dirs=[])
        priv_context.init([str(programs / 'nova-rootwrap'), ROOTWRAP_CONF])

    def setUp(self):
        super().setUp()
        # The hypervisor that libvirt simulates for tests.
        self.conf.config(group='libvirt', connection_uri='test:///default')
        self.driver = driver.load_compute_driver(
            fake.FakeVirtAPI(), 'internalport.InternalPortDriver'
        )

    def test_nova_finds_the_driver_and_its_vif_driver(self):
        self.assertEqual(
            'LibvirtHybridOVSBridgeDriverViaInternalPort',
            type(self.driver.vif_driver).__name__,
        )

    def test_a_hybrid_port_gets_an_internal_port(self):
        port = self.port(mtu=1450)
        vifs = [nova_vif(port)]
        instance = instance_with(*vifs)
        self.driver.plug_vifs(instance, vifs)
        self.assertWired(port)
        ids = self.row('Interface', port.qvb)['external_ids']
        self.assertEqual(instance.uuid, ids['vm-uuid'])
        self.driver.unplug_vifs(instance, vifs)
        self.assertNothingLeft()

    def plug(self, port):
        self.driver.plug_vifs(instance_with(), [nova_vif(port)])
        return port

    def test_a_new_port_is_on_no_vlan_whatever_isolate_vif_says(self):
        self.configure(isolate_vif=False)
        self.assertEqual(
            4095, self.row('Port', self.plug(self.port()).qvb)['tag']
        )

    def test_a_trunks_parent_gets_a_veth_and_no_dead_vlan(self):
        port = self.plug(self.port(bridge='tbr-0a1b2c3d-4'))
        self.assertWired(port, 'veth')
        self.assertEqual([], self.row('Port', port.qvo)['tag'])

    def assertGetsVeth(self, because):
        self.assertWired(self.plug(self.port()), 'veth')
        self.assertIn(because, self.log.output)

    def test_beside_tap_as_a_service_a_port_gets_a_veth(self):
        self.switch.vsctl(
            *('add-br', 'br-tap', '--', 'set', 'Bridge', 'br-tap'),
            f'datapath_type={self.switch.datapath_type}',
        )
        self.assertGetsVeth('Tap-as-a-Service')

    def test_where_open_vswitch_offloads_a_port_gets_a_veth(self):
        self.useFixture(compute_host.HardwareOffload(self.switch))
        self.assertGetsVeth('hw-offload=true')

    def test_beside_the_qos_extension_a_port_without_a_limit_gets_one(self):
        self.addCleanup(self.switch.ofctl, 'del-flows', 'br-int', 'reg3=0')
        self.switch.ofctl('add-flow', 'br-int', 'reg3=0,actions=set_queue:0')
        self.assertGetsVeth('QoS extension')

    def test_without_flows_a_port_gets_a_veth_unless_the_host_has_booted(self):
        self.switch.ofctl('del-flows', 'br-int')
        self.addCleanup(
            self.switch.ofctl, 'add-flow', 'br-int', 'priority=0,action=normal'
        )
        for port in (self.port(), self.port()):
            self.assertWired(self.plug(port))
        self.switch.vsctl('set', 'Port', port.qvb, 'tag=7')
        self.assertGetsVeth('has written none yet')

    def test_where_a_network_manager_would_claim_it_a_port_gets_a_veth(self):
        running = pathlib.Path('/run/NetworkManager')
        running.mkdir()
        self.addCleanup(running.rmdir)
        self.assertGetsVeth('NetworkManager may claim')

    def test_where_the_firewall_cannot_be_seen_a_port_gets_a_veth(self):
        # The lab has mounts of its own.
        path = pathlib.Path(shutil.which('iptables')).resolve()
        compute_host.run('mount', '--bind', '/bin/false', path)
        self.addCleanup(compute_host.run, 'umount', '--lazy', path)
        self.assertGetsVeth('the firewall cannot be seen')

    def test_any_other_port_goes_to_stock(self):
        port = self.port()
        vifs = [nova_vif(port, hybrid=False)]
        self.driver.plug_vifs(instance_with(), vifs)
        self.assertEqual(port.tap, self.switch.vsctl('list-ports', 'br-int'))
        self.assertNotIn(port.qbr, compute_host.links())
        self.driver.unplug_vifs(instance_with(), vifs)
        self.assertNothingLeft()

    def test_a_port_that_was_hybrid_when_plugged_is_not_leaked(self):
        port = self.port()
        self.driver.plug_vifs(instance_with(), [nova_vif(port)])
        # nova-compute restarts, and then the interface is detached.
        self.driver.plug_vifs(instance_with(), [nova_vif(port, False)])
        self.driver.unplug_vifs(instance_with(), [nova_vif(port, False)])
        self.assertNothingLeft()

    def test_the_guests_xml_is_stocks(self):
        vif = nova_vif(self.port())
        flavor = objects.Flavor(vcpus=1, extra_specs={})
        image = objects.ImageMeta.from_dict({})
        stock = libvirt_vif.LibvirtGenericVIFDriver(self.driver._host)
        ours, stocks = (
            each.get_config(instance_with(), vif, image, flavor, 'qemu')
            for each in (self.driver.vif_driver, stock)
        )
        self.assertIn('qbr', ours.to_xml())
        self.assertEqual(stocks.to_xml(), ours.to_xml())

    def test_bad_ports_cost_their_instance_and_not_the_service(self):
        taken, good = self.port(), self.port()
        compute_host.ip(f'link add {taken.qvb} type bridge')
        homeless = nova_vif(self.port())
        homeless['network'] = None
        instance = instance_with(nova_vif(taken), homeless, nova_vif(good))

        compute = manager.ComputeManager.__new__(manager.ComputeManager)
        compute.host, compute.driver = instance.host, self.driver
        # There is no database here to save the instance to.
        with mock.patch.object(objects.Instance, 'save'):
            compute._init_instance(context.get_admin_context(), instance)

        self.assertEqual('error', instance.vm_state)
        self.assertIn(f'{taken.qvb} is held by a foreign', self.log.output)
        self.assertIn(f'Cannot plug {homeless["id"]}', self.log.output)
        self.assertWired(good)

    def test_a_failed_hot_plug_is_a_plug_exception(self):
        error = self.assertRaises(
            exception.VirtualInterfacePlugException,
            self.driver.vif_driver.plug,
            instance_with(),
            nova_vif(self.port(mtu=10)),
        )
        self.assertIn('MTU of 10', str(error))

    def test_the_running_driver_rewires_what_ovs_makes_anew(self):
        # Nova's own start-up demands QEMU, and is run in the cloud tests.
        for name in ('init_host', 'cleanup_host'):
            self.patch(type(self.driver).__base__, name, lambda *args: None)
        self.driver.init_host('host')
        self.addCleanup(self.driver.cleanup_host, 'host')
        self.assertTrue(presence.is_present(presence.DRIVER))
        port = self.port()
        self.driver.plug_vifs(instance_with(), [nova_vif(port)])

        self.remove_datapath()
        self.switch.vswitchd.start()

        self.eventually(self.assertWired, port)
        self.eventually(lambda: self.assertIn('Rewired', self.log.output))

    def test_a_host_without_vswitchd_is_refused_before_any_instance(self):
        self.configure(ovs_vsctl_timeout=3)
        with compute_host.paused(self.switch.vswitchd):
            error = self.assertRaises(
                os_vif_exception.ExceptionBase, self.driver.init_host, 'host'
            )
        self.assertIn('ovs-vswitchd did not apply', str(error))

    def test_a_host_without_ovsdb_is_refused_before_any_instance(self):
        self.configure(ovs_vsctl_timeout=1)
        self.switch.database.stop()
        self.addCleanup(self.switch.database.start)
        error = self.assertRaises(
            os_vif_exception.ExceptionBase, self.driver.init_host, 'host'
        )
        self.assertIn('is ovsdb-server running?', str(error))
