# SPDX-License-Identifier: Apache-2.0
"""Whatever befalls a guest, its ports stay filtered and leave nothing."""

import contextlib

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import probe


def link_type(host, kind):
    return configured.NovaOption(
        host, 'os_vif_internalport', 'link_type', kind
    )


def hard_reboot(guest):
    cloud.api().compute.reboot_server(guest.id, 'HARD')
    guest.wait_for_status('ACTIVE')


class LifecycleTestCase(cloud.TestCase):
    @contextlib.contextmanager
    def staying_filtered(self, guest, kind='internal'):
        """Probe throughout. The guest ends up working, with no more left."""
        before = self._leftovers()
        with probe.Probe(guest.port) as probed:
            probed.wait_until_passing()
            yield
            guest.wait_for_status('ACTIVE')
            guest.wait_for_ssh()
            self.assert_plugged(guest.host, guest.port, kind)
            probed.wait_until_passing()
        self.assert_filtered(probed)
        for host in set(cloud.HOSTS) - {guest.host}:
            self.assert_nothing_left(host, guest.port)
        self.assertEqual(set(), self._leftovers() - before)

    def _leftovers(self):
        return set().union(*(host.leftovers() for host in cloud.HOSTS))


class OneGuestTest(LifecycleTestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.compute = cloud.api().compute
        cls.guest = cls.use_class_fixture(cloud.Guest(cloud.COMPUTE2))

    @contextlib.contextmanager
    def booting_again(self):
        boot_id = self.guest.boot_id()
        with self.staying_filtered(self.guest):
            yield
        self.assertNotEqual(boot_id, self.guest.boot_id())

    @contextlib.contextmanager
    def keeping_its_link(self):
        def index():
            name = cloud.device('qvb', self.guest.port)
            return self.guest.host.links()[name]['ifindex']

        before = index()
        yield
        self.assertEqual(before, index())

    def test_a_soft_reboot_keeps_the_link(self):
        with self.keeping_its_link(), self.booting_again():
            self.compute.reboot_server(self.guest.id, 'SOFT')

    def test_a_hard_reboot_leaves_the_port_filtered(self):
        with self.booting_again():
            hard_reboot(self.guest)

    @cloud.full_only
    def test_stop_and_start_leave_the_port_filtered(self):
        with self.booting_again():
            self.compute.stop_server(self.guest.id)
            self.guest.wait_for_status('SHUTOFF')
            self.compute.start_server(self.guest.id)

    @cloud.full_only
    def test_a_rebuild_leaves_the_port_filtered(self):
        with self.booting_again():
            self.compute.rebuild_server(self.guest.id, cloud.image_id())

    def test_resize_and_revert_leave_the_port_filtered(self):
        with self.booting_again():
            self.compute.resize_server(self.guest.id, 'larger')
            self.guest.wait_for_status('VERIFY_RESIZE')
            self.guest.wait_for_ssh()
            self.assert_plugged(self.guest.host, self.guest.port, 'internal')
            self.compute.revert_server_resize(self.guest.id)

    def test_a_shelved_guest_leaves_nothing_and_comes_back_filtered(self):
        host = self.guest.host
        with self.booting_again():
            self.compute.shelve_server(self.guest.id)
            self.guest.wait_for_status('SHELVED_OFFLOADED')
            self.assert_nothing_left(host, self.guest.port)
            self.compute.unshelve_server(self.guest.id)

    def test_an_attached_port_is_filtered_and_a_detached_one_is_gone(self):
        host = self.guest.host
        port = self.guest.create_port()
        with self.staying_filtered(self.guest), probe.Probe(port) as probed:
            self.compute.create_server_interface(
                self.guest.id, port_id=port.id
            )
            self.assert_plugged(host, port, 'internal')
            probed.wait_until_passing()
            self.compute.delete_server_interface(port.id, self.guest.id)
            self.assert_nothing_left(host, port)
        self.assert_filtered(probed)

    def test_a_nova_compute_restart_keeps_the_link(self):
        with self.keeping_its_link(), self.staying_filtered(self.guest):
            self.guest.host.service('restart', 'nova-compute')

    def test_an_agent_restart_keeps_the_link(self):
        with self.keeping_its_link(), self.staying_filtered(self.guest):
            self.guest.host.service('restart', cloud.AGENT)


class DeleteTest(cloud.TestCase):
    def test_a_guest_is_filtered_from_first_to_last_and_leaves_nothing(self):
        host = cloud.COMPUTE2
        guest = self.useFixture(cloud.Guest(host, ports=2, boots=False))
        with probe.Probe(*guest.ports) as probed:
            guest.boot()
            for port in guest.ports:
                self.assert_plugged(host, port, 'internal')
            probed.wait_until_passing()
            guest.delete()
            for port in guest.ports:
                self.assert_nothing_left(host, port)

        self.assert_filtered(probed)


class OtherLinkTypeTest(LifecycleTestCase):
    """A port that changed its kind in a hard reboot would lose its rules."""

    host = cloud.COMPUTE2

    def _assert_hard_reboots_keep(self, guest, kind):
        with self.staying_filtered(guest, kind):
            hard_reboot(guest)

        # A paused agent meets the removal and the addition in one poll.
        with self.staying_filtered(guest, kind):
            self.host.service('pause', cloud.AGENT)
            try:
                hard_reboot(guest)
            finally:
                self.host.service('resume', cloud.AGENT)

    def test_a_veth_guest_on_a_switched_host_stays_veth_and_filtered(self):
        with link_type(self.host, 'veth'):
            guest = self.useFixture(cloud.Guest(self.host))

        self._assert_hard_reboots_keep(guest, 'veth')

    @cloud.full_only
    def test_an_internal_guest_on_a_veth_host_stays_so_and_filtered(self):
        guest = self.useFixture(cloud.Guest(self.host))
        self.useFixture(link_type(self.host, 'veth'))

        self._assert_hard_reboots_keep(guest, 'internal')
