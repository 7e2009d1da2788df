# SPDX-License-Identifier: Apache-2.0
"""The operator's guide, as written, on a host that is laid out as Kolla's."""

import ast
import json
import pathlib
import re
import textwrap

import fixtures

from tests.cloud import cloud
from tests.cloud import guide
from tests.cloud import probe

HOST = cloud.COMPUTE2
KOLLA = pathlib.Path(__file__).parents[2] / 'packaging/kolla'
METRICS = '/var/lib/nova/internalport.prom'
REWIRED = 'internalport_repairs_total{outcome="rewired"} 1'


class Container(fixtures.Fixture):
    """It has taken the place of the host's service, with stock's driver."""

    def __init__(self, name, file, stock):
        self._name, self._file, self._stock = name, file, stock
        self._service = name.replace('_', '-')

    def _setUp(self):
        self.addCleanup(HOST.service, 'start', self._service)
        HOST.service('stop', self._service)
        self._do('create')
        self.addCleanup(self._do, 'remove')
        self.addCleanup(HOST.service, 'stop', self._service)
        self.set(self._stock)
        self.restart()

    def _do(self, action, *arguments, **options):
        return HOST.run(
            'cloud-container', action, self._name, *arguments, **options
        )

    def add(self, *packages):
        self._do('add', *packages)

    def as_root(self, command, **options):
        return self._do('root', *command.split(), **options)

    def run(self, command, **options):
        return self._do('exec', *command.split(), **options)

    def ask(self, command):
        return json.loads(self.run(f'internalport {command} -f json').stdout)

    def set(self, settings):
        self._do('root', 'crudini', '--merge', self._file, stdin=settings)

    def restart(self):
        self.as_root(f'cloud-service restart {self._service}')

    def take_settings_of(self, title):
        block = re.search(r':: ini\n\n((?: {3}.*\n)+)', guide.section(title))[
            1
        ]
        self.set(textwrap.dedent(block))
        self.restart()

    def run_commands_of(self, title, port):
        commands = re.findall('# (internalport .*)', guide.section(title))
        if not commands:
            raise AssertionError(f'"{title}" has no commands')
        for command in commands:
            self.run(command.replace('PORT_ID', port.id))


@cloud.full_only
@cloud.index_only
class KollaTest(cloud.TestCase):
    STOCK_FIREWALL = '[securitygroup]\nfirewall_driver = iptables_hybrid'
    STOCK_NOVA = '[DEFAULT]\ncompute_driver = libvirt.LibvirtDriver'

    def setUp(self):
        super().setUp()
        self.agent = self.useFixture(
            Container(
                'neutron_openvswitch_agent',
                cloud.AGENT_CONF,
                self.STOCK_FIREWALL,
            )
        )
        self.nova = self.useFixture(
            Container('nova_compute', cloud.NOVA_CONF, self.STOCK_NOVA)
        )
        self.port = (guest := self.useFixture(cloud.Guest(HOST))).port
        self.assert_alive = self.open_connection(guest)
        self.probe = self.enterContext(probe.Probe(self.port, limit_s=1800))

    def assert_works(self, kind):
        self.assert_plugged(HOST, self.port, kind)
        self.probe.wait_until_passing()
        self.assert_alive()
        self.assert_filtered(self.probe)

    def add_the_recipes_packages(self):
        recipe = (KOLLA / 'template-overrides.j2').read_text()
        packages = re.search(r'nova_compute_packages_append = (.*) %', recipe)
        self.nova.add(*ast.literal_eval(packages[1]))

    def test_advise_canary_convert_monitor_and_roll_back(self):
        for container, other in ((self.agent, 'nova'), (self.nova, 'neutron')):
            for absent in (f'ls /etc/{other}', f'python -m pydoc {other}'):
                done = container.run(absent, check=False)
                self.assertIn('No ', done.stdout + done.stderr)
        self.switch_the_firewall()
        self.switch_the_link()
        self.monitor()
        self.roll_back()

    def switch_the_firewall(self):
        self.agent.as_root('cloud-package install')
        self.agent.run_commands_of('Install', self.port)
        advice = self.agent.ask('advise')
        self.assertEqual(('stock', 1), (advice['firewall'], advice['ports']))
        self.agent.take_settings_of('Step 1: the firewall')
        self.agent.run_commands_of('Step 1: the firewall', self.port)
        self.assertIn(
            'internalport_firewall{layout="indexed"} 1',
            self.agent.run('internalport metrics').stdout,
        )
        self.assert_works('veth')

    def switch_the_link(self):
        step = 'Step 2: internal ports'
        self.nova.as_root('cloud-package install')
        self.nova.set(f'[os_vif_internalport]\nmetrics_file = {METRICS}')
        self.addCleanup(HOST.run, 'rm', '-f', METRICS)
        self.nova.take_settings_of(step)
        for command in ('status', 'convert --to internal', 'check --switched'):
            done = self.nova.run(f'internalport {command}', check=False)
            self.assertNotEqual(0, done.returncode, command)
            self.assertIn('iptables', done.stdout + done.stderr)
        with cloud.Guest(HOST) as unguarded:
            self.assert_plugged(HOST, unguarded.port, 'veth')
        qvb = cloud.device('qvb', unguarded.port)
        cloud.wait_until(lambda: qvb not in HOST.links(), 'it is unplugged')
        self.assert_works('veth')

        self.add_the_recipes_packages()
        self.nova.restart()
        self.nova.run_commands_of(step, self.port)
        self.assert_works('internal')
        with cloud.Guest(HOST) as guarded:
            self.assert_plugged(HOST, guarded.port, 'internal')

    def monitor(self):
        HOST.run(
            'ip', 'link', 'set', cloud.device('qvb', self.port), 'nomaster'
        )
        self.probe.wait_until_passing()
        cloud.wait_until(
            lambda: REWIRED in HOST.output('cat', METRICS),
            'the metrics count the repair',
        )
        self.assertIn(
            'health="healthy",link="internal"} 1', HOST.output('cat', METRICS)
        )
        self.agent.run('internalport check --firewall')
        self.assert_works('internal')

    def roll_back(self):
        steps = guide.roll_back(3, 4)
        convert, check = re.findall('# (internalport .*)', steps)
        self.agent.set(self.STOCK_FIREWALL)
        self.agent.restart()
        self.agent.as_root('internalport leave')
        self.nova.set('[os_vif_internalport]\nlink_type = veth')
        self.nova.restart()
        self.assertEqual(1, self.nova.run(check, check=False).returncode)
        self.nova.run(convert)
        self.nova.set(self.STOCK_NOVA)
        self.nova.run(check)
        for container in (self.nova, self.agent):
            container.restart()
            container.as_root('cloud-package uninstall')
        self.assert_works('veth')
        self.assertNotIn('internalport', HOST.output('nft', 'list ruleset'))
        self.assertNotIn('internalport', HOST.output('iptables-save'))

    def test_the_bpf_firewall_is_seen_from_novas_container(self):
        self.add_the_recipes_packages()
        for container in (self.agent, self.nova):
            container.as_root('cloud-package install')
        self.agent.as_root('internalport rehearse --firewall bpf_hybrid')
        self.agent.set('[securitygroup]\nfirewall_driver = bpf_hybrid')
        self.agent.restart()
        cloud.wait_until(lambda: HOST.has_program(self.port), 'it has BPF')
        self.nova.take_settings_of('Step 2: internal ports')
        self.nova.run_commands_of('Step 2: internal ports', self.port)
        self.assertEqual('bpf', self.nova.ask('advise')['firewall'])
        self.assert_works('internal')

        self.agent.set(self.STOCK_FIREWALL)
        self.agent.restart()
        leave = 'internalport leave'
        cloud.wait_until(
            lambda: not self.agent.as_root(leave, check=False).returncode,
            'iptables has the port again',
        )
        self.assertFalse(HOST.has_program(self.port))
        self.assert_works('internal')
