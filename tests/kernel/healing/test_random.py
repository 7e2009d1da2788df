# SPDX-License-Identifier: Apache-2.0
"""Whatever befalls a watched host, it ends up healthy."""

import logging
import multiprocessing
import os
import random
import signal

from oslo_config import cfg
from oslo_privsep import capabilities
from oslo_privsep import priv_context
from testtools import content

from os_vif_internalport import conf
from os_vif_internalport.host import host
from os_vif_internalport.kernel import privileged
from os_vif_internalport.operate import watcher
from tests import compute_host
from tests import kernel
from tests.kernel.plugin import test_reconcile

MAX_PORTS = 5
WATCHER_LOG = '/run/watcher.log'


def watch():
    """Be a process of its own: a fork has none of its parent's threads."""
    os.setsid()
    logging.basicConfig(
        filename=WATCHER_LOG,
        format='%(asctime)s %(message)s',
        level=logging.INFO,
        force=True,
    )
    host._hosts.clear()
    privileged.context.channel = None
    # An earlier test's fixture has cleared this default, with all others.
    cfg.CONF.set_default(
        'capabilities',
        [capabilities.CAP_NET_ADMIN],
        privileged.context.cfg_section,
    )
    privileged.context.start(priv_context.Method.FORK)
    watcher.Watcher(conf.read()).start()
    while True:
        signal.pause()


class RandomTest(compute_host.TestCase):
    may_be_guarded = True

    def setUp(self):
        super().setUp()
        self.chance = random.Random(2026)
        self.kinds = {}
        self.half_unplugged = []
        self.start_watcher()
        self.addCleanup(self.kill_watcher)
        self.addOnException(self.describe_the_host)

    def describe_the_host(self, exception):
        for name, text in {
            'watcher': compute_host.run('tail', '-n', '60', WATCHER_LOG),
            'switch': self.switch.vsctl('show'),
            'devices': compute_host.ip('-oneline link'),
        }.items():
            self.addDetail(name, content.text_content(text))

    def start_watcher(self):
        self.watcher = multiprocessing.get_context('fork').Process(
            target=watch
        )
        self.watcher.start()
        self.eventually(
            lambda: self.assertEqual(
                self.watcher.pid, os.getsid(self.watcher.pid)
            )
        )

    def kill_watcher(self):
        os.killpg(self.watcher.pid, signal.SIGKILL)
        self.watcher.join()

    def plug(self, step_count=None):
        if len(self.kinds) == MAX_PORTS:
            self.unplug()
        kind = self.chance.choice(['internal', 'internal', 'veth'])
        self.configure(link_type=kind)
        port = self.port(mtu=1450)
        if not test_reconcile.survives(port.plug, step_count):
            port.plug()
        self.kinds[self.attach_tap(port)] = kind

    def unplug(self, step_count=None):
        port = self.chance.choice(list(self.kinds))
        self.configure(link_type=self.kinds.pop(port))
        compute_host.ip(f'link delete {port.tap}')
        if not test_reconcile.survives(port.unplug, step_count):
            self.half_unplugged.append(port)

    def killed_plug(self):
        self.plug(self.chance.randint(1, 6))

    def killed_unplug(self):
        self.unplug(self.chance.randint(1, 2))

    def killed_watcher(self):
        self.kill_watcher()
        self.start_watcher()

    def delete_a_device(self):
        port, kind = self.chance.choice(list(self.kinds.items()))
        # The kernel lets nobody but Open vSwitch delete an internal port.
        name = self.chance.choice([port.qbr, port.qvb][: 1 + (kind == 'veth')])
        if name in compute_host.links():
            compute_host.ip(f'link delete {name}')

    def restart_database(self):
        self.switch.database.start()

    def restart_vswitchd(self):
        os.kill(self.switch.vswitchd.pid, signal.SIGKILL)
        self.switch.vswitchd.start()

    def recreate_datapath(self):
        self.remove_datapath()
        self.switch.vswitchd.start()

    def assertHealthy(self, port):
        self.assertWired(port, self.kinds[port])
        self.assertEqual(port.qbr, compute_host.links()[port.tap]['master'])

    def test_every_port_ends_up_healthy_and_nothing_is_left(self):
        actions = [
            *(self.plug, self.plug, self.unplug, self.delete_a_device),
            *(self.killed_plug, self.killed_unplug, self.killed_watcher),
            *(self.restart_database, self.restart_vswitchd),
            *(self.recreate_datapath, self.delete_a_device),
        ]
        if kernel.FULL:
            for _ in range(200):
                (self.chance.choice(actions) if self.kinds else self.plug)()
        else:
            for action in self.chance.sample(actions, len(actions)):
                if not self.kinds:
                    self.plug()
                action()
        # So that the last of the ports are healthy only thanks to the watcher.
        self.plug()
        self.recreate_datapath()

        for port in self.kinds:
            self.eventually(self.assertHealthy, port, timeout_s=300)
        plugged = {port.id for port in self.kinds}
        rows = {
            r['external_ids'].get('iface-id') for r in self.table('Interface')
        }
        self.assertEqual(plugged, rows - {None})
        while self.kinds:
            self.unplug()
        for port in self.half_unplugged:
            port.unplug()
        self.assertNothingLeft()
