# SPDX-License-Identifier: Apache-2.0
"""The manual's ways to the BPF firewall and away from it, word for word."""

import json

from tests.cloud import cloud
from tests.cloud import guide
from tests.cloud import probe

HOST = cloud.COMPUTE2


@cloud.index_only
class GuideTest(cloud.TestCase):
    def setUp(self):
        super().setUp()
        files = (cloud.NOVA_CONF, cloud.AGENT_CONF)
        self.addCleanup(
            self.restore, {f: HOST.output('cat', f) for f in files}
        )
        self.guest = self.useFixture(cloud.Guest(HOST))
        self.port = self.guest.port
        self.assert_alive = self.open_connection(self.guest)
        self.probe = self.enterContext(probe.Probe(self.port, limit_s=1800))

        guide.follow(HOST, guide.section('Step 1 with the BPF firewall'))
        # From here on, iptables can hide no fault.
        cloud.wait_until(
            lambda: not HOST.has_chains(self.port), 'iptables has let it go'
        )
        self.assertTrue(HOST.has_program(self.port))
        HOST.filter_bridges(0)
        self.assert_undisturbed()

    def restore(self, files):
        HOST.filter_bridges(1)
        HOST.run('cloud-package', 'install')
        for name, text in files.items():
            HOST.run('tee', name, stdin=text + '\n')
        HOST.service('restart', 'nova-compute', cloud.AGENT)
        HOST.leave_bpf()

    def assert_undisturbed(self):
        self.probe.wait_until_passing()
        self.assert_alive()
        self.assertEqual(0, self.probe.leaked)

    def assert_bpf_is_gone(self):
        left = HOST.output(
            *('sh', '-c'),
            'nft list tables; tc qdisc; ip link; iptables-save; '
            f'tc filter show dev {cloud.device("tap", self.port)} ingress',
        )
        self.assertNotRegex(left, 'bpf|clsact|group (645130[12]|0x62706[56])')

    def assert_rules_take_effect(self):
        """A rule that is added opens a port, and its removal closes it."""
        self.assertEqual(0, self.probe.leaked)
        rule = self.guest.open_port(cloud.CLOSED_UDP_PORT)
        cloud.wait_until(lambda: self.probe.leaked, 'the new rule holds')
        cloud.api().network.delete_security_group_rule(rule)
        self.probe.wait_until_closed()
        self.probe = self.enterContext(probe.Probe(self.port, limit_s=1800))

    def internalport(self, arguments):
        as_nova = ('runuser', '-u', 'nova', '--', 'internalport')
        return HOST.output(*as_nova, *arguments.split())

    def use_the_commands(self):
        [row] = json.loads(self.internalport('status -f json'))
        self.assertEqual((self.port.id, []), (row['port'], row['problems']))
        for number, fate in (
            (cloud.OPEN_UDP_PORT, 'It passes'),
            (cloud.CLOSED_UDP_PORT, 'It is dropped'),
        ):
            # Only root can read the maps.
            said = HOST.output(
                *('internalport', 'explain', '--port', self.port.id),
                *('--direction', 'ingress', '--address', '198.51.100.1'),
                *('--protocol', 'udp', '--dst-port', str(number)),
            )
            self.assertIn(fate, said)
        for kind in ('veth', 'internal'):
            self.internalport(f'convert --to {kind}')
            self.assert_plugged(HOST, self.port, kind)
            self.assert_undisturbed()
        self.assertIn('BPF', self.internalport('check --switched -f value'))

    def test_the_switch_the_commands_and_the_roll_back(self):
        self.assert_rules_take_effect()
        self.use_the_commands()

        guide.follow(HOST, guide.section('Roll back'))

        gone = HOST.run('internalport', '--version', check=False)
        self.assertEqual(127, gone.returncode)
        self.assert_bpf_is_gone()
        self.assert_plugged(HOST, self.port, 'veth')
        self.assert_undisturbed()
        self.assert_rules_take_effect()
        self.assert_alive()

    @cloud.full_only
    def test_the_way_to_the_native_firewall(self):
        direction = guide.section("On to Neutron's native firewall")
        guide.follow(HOST, guide.roll_back(3))
        self.assertEqual(
            cloud.device('qvo', self.port),
            guide.run(HOST, dict(guide.blocks(direction))['bash']),
        )
        guide.follow(HOST, direction + guide.roll_back(4))
        self.assertFalse(HOST.has_rules(self.port))
        self.probe.wait_until_passing()
        self.assert_rules_take_effect()
        self.guest.run('true')

    @cloud.full_only
    def test_the_rescue_without_the_package(self):
        page = guide.section('The BPF firewall', 'rescue')
        (_, look), (_, recipe) = guide.blocks(page)
        self.assertRegex(guide.run(HOST, look), '(?s)is off.*lacks tap')
        HOST.run('cloud-package', 'uninstall')
        until_the_restart = guide.roll_back(1, 2).split('# internalport')[0]
        guide.follow(HOST, until_the_restart.rstrip() + '\n')
        self.assertTrue(HOST.has_program(self.port))

        guide.follow(HOST, page)

        self.assert_bpf_is_gone()
        self.assertEqual('', guide.run(HOST, recipe))
        self.assert_undisturbed()
        self.assert_rules_take_effect()
