# SPDX-License-Identifier: Apache-2.0
"""A real reload of the kernel module, and the time that healing takes."""

import gc
import pathlib
import time

from os_vif_internalport import conf
from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import clock
from os_vif_internalport.operate import watcher
from tests import compute_host
from tests.kernel.healing import test_isolation
from tests.reload import ovs_ctl

PORT_COUNT = 100
MAX_S = 10


class IsolationTest(test_isolation.IsolationTest):
    def loosen(self):
        ovs_ctl.force_reload_kmod(self.switch)


class HealingTimeTest(compute_host.TestCase):
    may_be_guarded = True

    def setUp(self):
        super().setUp()
        self.port_ids = bulk_ports.add(self.switch, 'internal', PORT_COUNT)
        self.enterContext(firewall.Firewall()).apply(
            firewall.Port(each, 'net', bulk_ports.MAC, ['192.0.2.1'], [])
            for each in self.port_ids
        )
        gc.freeze()
        watching = watcher.Watcher(conf.read())
        watching.start()
        self.addCleanup(watching.stop)

    def is_wired(self, port_id):
        device = pathlib.Path('/sys/class/net', f'qvb{port_id[:11]}')
        return (device / 'master').exists() and (
            int((device / 'flags').read_text(), 16) & 1
        )

    def assert_heals_after(self, name, restart):
        time.sleep(30)
        before = compute_host.links()
        with clock.never_idle():
            start = time.monotonic()
            restart()
            back = time.monotonic()
            while not all(map(self.is_wired, self.port_ids)):
                self.assertLess(time.monotonic(), back + 120, self.log.output)
                time.sleep(0.2)
            healing_s = time.monotonic() - back
        print(f'{name} took {back - start:.1f} s, healing {healing_s:.1f} s')
        after = compute_host.links()
        for name in (f'qvb{port_id[:11]}' for port_id in self.port_ids):
            self.assertNotEqual(
                before[name]['ifindex'], after[name]['ifindex']
            )
            self.assertIsolated(name)
        self.assertLess(healing_s, MAX_S)

    def test_the_watcher_rewires_a_hundred_ports_in_ten_seconds(self):
        def cleanup_and_restart():
            self.remove_datapath()
            self.switch.vswitchd.start()

        self.assert_heals_after('A restart', cleanup_and_restart)
        self.assert_heals_after(
            'A reload', lambda: ovs_ctl.force_reload_kmod(self.switch)
        )
