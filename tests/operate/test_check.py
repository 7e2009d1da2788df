# SPDX-License-Identifier: Apache-2.0
import pathlib

from os_vif_internalport.host import presence
from tests import compute_host
from tests.operate import commands

GOOD_AGENT = """
[agent]
extensions = qos
[ovs]
qos_meter_bandwidth = True
[securitygroup]
firewall_driver = iptables_hybrid
"""


class CheckTest(commands.TestCase):
    def check(self, agent_conf=GOOD_AGENT):
        """Return what is not ok. The agent never is, as none runs here."""
        arguments = 'check'
        if agent_conf:
            (self.folder / 'agent.ini').write_text(agent_conf)
            arguments += ' --agent-config-file agent.ini'
        self.found = self.listing(arguments, 'check', status=1)
        self.assertNotEqual('ok', self.found['agent']['result'])
        return {
            name: row['result']
            for name, row in self.found.items()
            if row['result'] != 'ok' and name != 'agent'
        }

    def assertSays(self, check, text):
        self.assertIn(text, self.found[check]['detail'])

    def test_a_prepared_host_lacks_only_its_agent(self):
        self.bound_port()
        self.assertEqual({}, self.check())
        self.assertSays('agent', 'Start neutron-openvswitch-agent')
        self.assertSays('ports', '1 internal, 0 veth')

    def test_each_failure_says_how_to_mend_it(self):
        self.bound_port()
        self.bound_port(filtered=False)
        self.write_nova_conf(isolate_vif=False)
        sysctl = pathlib.Path('/proc/sys/net/bridge/bridge-nf-call-ip6tables')
        sysctl.write_text('0')
        self.addCleanup(sysctl.write_text, '1')
        compute_host.run('nft', 'flush chain arp internalport in')
        mends = {
            'firewall': 'firewall_driver = iptables_hybrid',
            'bridge_filtering': 'net.bridge.bridge-nf-call-ip6tables=1',
            'isolate_vif': 'isolate_vif = true',
            'silence': 'nft -f etc/silence.nft',
            'bandwidth_limits': 'qos_meter_bandwidth = true',
            'ports': 'internalport status',
        }
        agent_conf = GOOD_AGENT.replace('True', 'False')
        self.assertEqual(
            dict.fromkeys(mends, 'failed'),
            self.check(agent_conf.replace('iptables_hybrid', 'openvswitch')),
        )
        for check, mend in mends.items():
            self.assertSays(check, mend)

    def test_a_flushed_firewall_fails(self):
        self.bound_port()
        compute_host.run('nft', 'flush', 'ruleset')
        self.assertEqual('failed', self.check()['firewall'])
        self.assertSays('firewall', 'every port is open')

    def test_a_firewall_that_is_named_by_its_class_is_hybrid(self):
        self.bound_port()
        path = 'neutron.agent.linux.iptables_firewall.'
        path += 'OVSHybridIptablesFirewallDriver'
        conf = GOOD_AGENT.replace('iptables_hybrid', path)
        self.assertEqual({}, self.check(conf))

    def test_without_the_agents_settings_limits_are_unknown_until_seen(self):
        port = self.bound_port('veth')
        self.assertEqual({'bandwidth_limits': 'unknown'}, self.check(None))
        self.switch.vsctl(
            'set', 'Interface', port.qvo, 'ingress_policing_rate=1000'
        )
        self.assertEqual({'bandwidth_limits': 'failed'}, self.check(None))

    def test_without_ovsdb_all_that_needs_it_is_unknown(self):
        with compute_host.paused(self.switch.database):
            found = self.check()
        self.assertEqual('failed', found.pop('ovsdb'))
        self.assertEqual({'unknown'}, set(found.values()))
        self.assertIn('ports', found)

    def test_a_driver_that_is_only_configured_is_not_running(self):
        def result():
            found = self.listing('check --switched', 'check', status=1)
            return found['running_driver']['result']

        with presence.announce(presence.DRIVER):
            self.assertEqual('ok', result())
        self.assertEqual('failed', result())

    def test_uninstalling_needs_veths_and_the_stock_driver(self):
        def results(status):
            found = self.listing('check --uninstall', 'check', status)
            return found['links']['result'], found['compute_driver']['result']

        self.bound_port('veth')
        port = self.bound_port()
        self.assertEqual(('failed', 'failed'), results(1))
        port.unplug()
        self.assertEqual(('ok', 'failed'), results(1))
        self.write_nova_conf(driver='libvirt.LibvirtDriver')
        self.assertEqual(('ok', 'ok'), results(0))
