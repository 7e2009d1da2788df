# SPDX-License-Identifier: Apache-2.0
"""The real agent with ``bpf_hybrid``, on the kernel datapath."""

from tests.cloud import cloud
from tests.cloud import probe
from tests.cloud import test_bpf
from tests.kernel_cloud import test_host

HOST = test_host.HOST


class WithoutBridgeFilteringTest(cloud.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.use_class_fixture(test_bpf.BpfAlone(HOST))
        cls.guest = cls.use_class_fixture(
            cloud.Guest(HOST, image='container', boots=False)
        )
        cls.port = cls.guest.port
        with cls.probe() as cls.at_boot:
            cls.guest.boot()
            cls.at_boot.wait_until_passing()

    @classmethod
    def probe(cls):
        return probe.Probe(cls.port, rate=test_host.RATE, limit_s=1800)

    def assert_bpf_filtered(self, probed):
        print(f'[{probed.leaked} leaked, {probed.passed} passed]', flush=True)
        self.assert_filtered(probed)
        self.assertTrue(HOST.has_program(self.port))
        self.assertFalse(HOST.has_chains(self.port))
        self.assert_plugged(HOST, self.port, 'internal')

    def test_a_boot_has_no_open_moment(self):
        self.assert_bpf_filtered(self.at_boot)

    def test_a_reload_of_the_module_opens_nothing_and_heals(self):
        assert_alive = self.open_connection(self.guest)
        with self.probe() as probed:
            probed.wait_until_passing()
            test_host.reload_the_module(self, self.port)
            probed.wait_until_passing()
            assert_alive()
        self.assert_bpf_filtered(probed)

    def test_conversions_leak_nothing_and_keep_a_connection(self):
        assert_alive = self.open_connection(self.guest)
        with self.probe() as probed:
            for kind in ('veth', 'internal') * 2:
                HOST.run('cloud-internalport', 'convert', '--to', kind)
                self.assertEqual(kind, HOST.link_kind(self.port))
                probed.wait_until_passing()
                assert_alive()
        self.assert_bpf_filtered(probed)
