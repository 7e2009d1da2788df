# SPDX-License-Identifier: Apache-2.0
from concurrent import futures
import os
import unittest

from os_vif_internalport.bench.lab.sandbox import programs
from tests.bpf import frames
from tests.bypass import cloud
from tests.bypass import traffic

IS_FULL = bool(os.environ.get('INTERNALPORT_TEST_FULL'))
full_only = unittest.skipUnless(IS_FULL, 'it is for "tools/test full"')


class Case(unittest.TestCase):
    #: It runs in the first host's agent, and may plant a fault.
    prepare = None

    @classmethod
    def setUpClass(cls):
        cls.hosts = cloud.hosts()
        cls.host, cls.switch = cls.hosts[0], cls.hosts[0].switch

    def setUp(self):
        cloud.start_agents(self.hosts, prepare=self.prepare)

    def flow(self, path='local', version=4, protocol=frames.UDP):
        made = traffic.Flow(self.hosts, cloud.PATHS[path], version, protocol)
        return self.enterContext(made).open()

    def restart_agents(self, reach='all', prepare=None):
        both = [each for each in (self.prepare, prepare) if each]
        cloud.start_agents(self.hosts, reach, lambda: [f() for f in both])

    def run_on(self, command, namespace=None):
        """Run lines of a shell, with host-0's Open vSwitch."""
        environment = os.environ | {'OVS_RUNDIR': str(self.switch.directory)}
        with cloud.inside(namespace or self.host.name):
            return programs.run('sh', '-ec', command, env=environment)

    def change(self, flow, command, namespace=None):
        """Make a change while a route is in use, and go on for a period."""
        flow.warm()
        with futures.ThreadPoolExecutor() as pool:
            done = pool.submit(self.run_on, command, namespace)
            while not done.done():
                flow.keep_up(0.02)
            done.result()
        flow.keep_up()

    def restore_flows(self):
        self.switch.replace_flows('br-int', self.host.flows)

    def assertSlow(self, flow, side=0):
        """Each packet goes through Open vSwitch."""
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
