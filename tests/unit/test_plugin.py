# SPDX-License-Identifier: Apache-2.0
"""Installing the plugin changes nothing until it is switched on."""

import subprocess
import sys
import types

import fixtures
import os_vif
from oslo_config import cfg
import testtools
from vif_plug_ovs import ovs

from os_vif_internalport import plugin
from os_vif_internalport.operate import service

LOAD = """
import sys, threading
import os_vif

def watch(event, args):
    if event in ('socket.connect', 'subprocess.Popen', 'os.fork'):
        print(event, args)

# What os-vif imports for itself is not ours to answer for.
import vif_plug_ovs.ovs
os_vif.objects.register_all()
sys.addaudithook(watch)
os_vif.initialize()
print(sorted(p.plugin_name for p in os_vif.host_info().plugin_info))
print(threading.active_count(), 'nova' in sys.modules, 'scipy' in sys.modules)
"""


class LoadTest(testtools.TestCase):
    def test_loading_connects_to_nothing_and_starts_nothing(self):
        output = subprocess.check_output(
            [sys.executable, '-W', 'ignore', '-c', LOAD], text=True
        )
        plugins, started = output.splitlines()
        self.assertIn("'internalport'", plugins)
        self.assertEqual('1 False False', started)

    def test_a_nova_that_is_not_as_expected_is_logged_and_not_raised(self):
        log = self.useFixture(fixtures.FakeLogger())
        self.addCleanup(sys.modules.pop, 'nova')
        sys.modules['nova'] = types.ModuleType('nova')
        plugin.InternalPortPlugin.load('internalport')
        self.assertIn('Nova will not find', log.output)

    def test_our_copies_of_stocks_options_have_its_defaults(self):
        stocks = {opt.dest: opt.default for opt in ovs.OvsPlugin.CONFIG_OPTS}
        self.addCleanup(cfg.CONF.clear)
        found = service.load(['/dev/null']).settings
        self.assertEqual(
            (stocks['ovsdb_connection'], stocks['ovs_vsctl_timeout']),
            (found.ovsdb_connection, found.timeout_s),
        )

    def test_it_offers_only_the_hybrid_plug(self):
        os_vif.initialize()
        info = os_vif.host_info().get_plugin('internalport')
        self.assertEqual(
            ['VIFBridge'], [vif.vif_object_name for vif in info.vif_info]
        )
