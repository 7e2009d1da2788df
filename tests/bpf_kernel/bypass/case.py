# SPDX-License-Identifier: Apache-2.0
import os
import unittest

from tests.bpf import frames
from tests.bpf_kernel.bypass import cloud
from tests.bpf_kernel.bypass import traffic

full_only = unittest.skipUnless(
    os.environ.get('INTERNALPORT_TEST_FULL'), 'it is for "tools/test full"'
)


class Case(unittest.TestCase):
    lay = staticmethod(cloud.lay_cables)

    @classmethod
    def setUpClass(cls):
        cls.hosts = cls.enterClassContext(cloud.agents(cloud.hosts(cls.lay)))
        cls.host, cls.switch = cls.hosts[0], cls.hosts[0].switch

    def flow(self, path='local', version=4, protocol=frames.UDP):
        made = traffic.Flow(self.hosts, cloud.PATHS[path], version, protocol)
        return self.enterContext(made).open()

    def restart_agents(self, reach='all', prepare=None):
        self.addCleanup(cloud.start_agents, self.hosts)
        cloud.start_agents(self.hosts, reach, prepare)

    def assertSlow(self, flow, side=0):
        """A period from now, each packet goes through Open vSwitch."""
        flow.keep_up()
        for _ in range(3):
            before = flow.slow_counts(side)[0]
            flow.burst(side)
            count = flow.slow_counts(side)[0] - before
            self.assertGreaterEqual(count, traffic.BURST)

    def assertStreams(self, path, version, size=1 << 22):
        guests = cloud.PATHS[path]
        host = self.hosts[guests[1].host]
        with traffic.Stream(guests, version) as stream:
            self.assertTrue(stream.carries(size))
            before = host.slow_packets(guests[1])[1], stream.upsets()
            sent = self._received(guests[1])
            self.assertTrue(stream.carries(size))
            slow = host.slow_packets(guests[1])[1] - before[0]
            self.assertLess(slow, (self._received(guests[1]) - sent) / 2)
            self.assertTrue(stream.carries(size // 16, side=1, piece=500))
            self.assertEqual(before[1], stream.upsets())

    @staticmethod
    def _received(guest):
        return cloud.counters(guest.namespace, 'eth0')[1]
