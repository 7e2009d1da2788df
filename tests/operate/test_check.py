# SPDX-License-Identifier: Apache-2.0
import pathlib

from os_vif_internalport.host import presence
from tests import compute_host
from tests import openflow
from tests.operate import commands

GOOD_AGENT = """
[agent]
extensions = qos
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

    def test_a_host_that_nobody_prepared_lacks_only_its_agent(self):
        self.bound_port()
        self.assertEqual({}, self.check())
        self.assertSays('agent', 'Start neutron-openvswitch-agent')
        self.assertSays('ports', '1 internal, 0 veth')

    def test_each_failure_says_how_to_mend_it(self):
        self.bound_port()
        self.bound_port(filtered=False)
        sysctl = pathlib.Path('/proc/sys/net/bridge/bridge-nf-call-ip6tables')
        sysctl.write_text('0')
        self.addCleanup(sysctl.write_text, '1')
        compute_host.run('nft', 'flush chain arp internalport in')
        mends = {
            'firewall': 'firewall_driver = iptables_hybrid',
            'bridge_filtering': 'net.bridge.bridge-nf-call-ip6tables=1',
            'security_groups': '2 of 2 ports are open',
            'silence': 'Start nova-compute',
            'ports': 'internalport status',
        }
        self.assertEqual(
            dict.fromkeys(mends, 'failed'),
            self.check(GOOD_AGENT.replace('iptables_hybrid', 'openvswitch')),
        )
        for check, mend in mends.items():
            self.assertSays(check, mend)

    def test_a_flushed_firewall_fails(self):
        self.bound_port()
        compute_host.run('nft', 'flush', 'ruleset')
        self.assertEqual('failed', self.check()['firewall'])
        self.assertSays('firewall', 'no port has its rules')

    def test_a_firewall_that_is_named_by_its_class_is_hybrid(self):
        self.bound_port()
        path = 'neutron.agent.linux.iptables_firewall.'
        path += 'OVSHybridIptablesFirewallDriver'
        conf = GOOD_AGENT.replace('iptables_hybrid', path)
        self.assertEqual({}, self.check(conf))

    def test_an_extension_that_would_log_nothing_gets_a_warning(self):
        for extension, driver, result, said in (
            ('log', 'bpf_hybrid', 'warning', 'replace it with bpf_log'),
            ('bpf_log', 'iptables_hybrid', 'warning', '= bpf_hybrid'),
            ('bpf_log', 'bpf_hybrid', 'ok', 'set to serve logs'),
        ):
            conf = GOOD_AGENT.replace('qos', extension)
            found = self.check(conf.replace('iptables_hybrid', driver))
            self.assertEqual(result, found.get('logging', 'ok'))
            self.assertSays('logging', said)
            self.assertNotIn('agent_extensions', found)

    def test_a_limit_fails_only_on_an_internal_port_and_meters_warn(self):
        limit = 'ingress_policing_rate=1000'
        self.switch.vsctl(
            'set', 'Interface', self.bound_port('veth').qvo, limit
        )
        self.assertEqual({}, self.check(None))
        self.assertEqual(
            {'bandwidth_limits': 'warning'},
            self.check(f'{GOOD_AGENT}[ovs]\nqos_meter_bandwidth = true\n'),
        )
        self.switch.vsctl('set', 'Interface', self.bound_port().qvb, limit)
        self.assertEqual('failed', self.check(None)['bandwidth_limits'])

    def test_a_check_that_cannot_see_the_firewall_does_not_exit_0(self):
        # Without the agent's bridge, that check is unknown and not failed.
        self.remove_integration_bridge()
        self.internalport('check --firewall')
        found = self.listing(
            'check --firewall', 'check', status=1, **self.without_iptables()
        )
        self.assertEqual(
            {'ok', 'unknown'}, {row['result'] for row in found.values()}
        )
        self.assertIn('iptables is not inst', found['firewall']['detail'])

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


class AgentTest(commands.TestCase):
    def setUp(self):
        super().setUp()
        openflow.controller()
        (self.folder / 'agent.ini').write_text(GOOD_AGENT)
        self.addCleanup(openflow.back_to_plain_switching, self.switch)

    def set_controller(self, port):
        target = f'tcp:{openflow.ADDRESS}:{port}'
        self.switch.vsctl('set-controller', 'br-int', target)

    def is_connected(self):
        column = ('get', 'Controller', 'br-int', 'is_connected')
        return self.switch.vsctl(*column).strip() == 'true'

    def test_an_agent_that_has_only_just_connected_passes(self):
        self.set_controller(openflow.PORT)
        # Connect anew just after a report, so that the next is 5 s away.
        self.eventually(lambda: self.assertTrue(self.is_connected()))
        self.switch.vsctl('del-controller', 'br-int')
        self.set_controller(openflow.PORT)
        self.assertFalse(self.is_connected())
        found = self.listing(
            'check --firewall --agent-config-file agent.ini', 'check'
        )
        self.assertEqual('ok', found['agent']['result'])

    def test_an_agent_that_has_stopped_fails(self):
        self.set_controller(openflow.PORT + 1)
        found = self.listing(
            'check --firewall --agent-config-file agent.ini', 'check', status=1
        )
        self.assertEqual('failed', found['agent']['result'])
