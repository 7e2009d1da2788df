# SPDX-License-Identifier: Apache-2.0
"""A real guest, under the real agent with ``firewall_driver = bpf_hybrid``."""

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import probe

HOST = cloud.COMPUTE1


class BpfFirewall(configured.AgentOption):
    def __init__(self, host):
        super().__init__(
            host, 'securitygroup', 'firewall_driver', 'bpf_hybrid'
        )

    def _setUp(self):
        self.addCleanup(self.host.leave_bpf)
        super()._setUp()


def is_on_bpf_alone(port):
    return HOST.has_program(port) and not HOST.has_chains(port)


@cloud.full_only
@cloud.index_only
class BpfTest(cloud.TestCase):
    def test_a_guest_goes_there_and_back_with_its_connections(self):
        guest = self.useFixture(cloud.Guest(HOST))
        sessions = [self.open_connection(guest)]
        with probe.Probe(guest.port) as probed:
            with BpfFirewall(HOST):
                cloud.wait_until(
                    lambda: is_on_bpf_alone(guest.port), 'the agent switches'
                )
                probed.wait_until_passing()
                self.assertRegex(
                    HOST.output('internalport', 'connections'),
                    f'{guest.port.id} ingress +tcp .* 22 +ESTABLISHED',
                )
                sessions.append(self.open_connection(guest))
                HOST.service('restart', cloud.AGENT)
                for assert_alive in sessions:
                    assert_alive()
                probed.wait_until_passing()
            probed.wait_until_passing()
        self.assert_filtered(probed)
        self.assertTrue(HOST.has_chains(guest.port))
        for assert_alive in sessions:
            assert_alive()


@cloud.bpf_only
class WithoutBridgeFilteringTest(cloud.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.guest = cls.use_class_fixture(cloud.Guest(HOST, boots=False))
        cls.port = cls.guest.port
        with probe.Probe(cls.port) as cls.at_boot:
            cls.guest.boot()
            cls.at_boot.wait_until_passing()

    def internalport(self, arguments, **options):
        as_nova = ('runuser', '-u', 'nova', '--', 'internalport')
        return HOST.run(*as_nova, *arguments.split(), **options)

    def test_a_boot_has_no_open_moment(self):
        self.assert_filtered(self.at_boot)
        self.assertTrue(is_on_bpf_alone(self.port))
        self.assert_plugged(HOST, self.port, 'internal')
        for host in cloud.HOSTS:
            self.assertNotRegex(
                host.output('sysctl', 'net.bridge'), r'ip6?tables = 1'
            )

    def test_the_commands_tell_a_filtered_port_from_an_open_one(self):
        self.internalport('check --switched')
        self.assertIn('| bpf ', self.internalport('advise').stdout)
        HOST.service('stop', cloud.AGENT)
        self.addCleanup(HOST.service, 'start', cloud.AGENT)
        cloud.wait_until(
            lambda: (
                'expires'
                not in HOST.output('nft', 'list', 'ruleset', 'bridge')
            ),
            'the heartbeat is over',
        )
        with probe.Probe(self.port) as probed:
            probed.wait_until_passing()
            done = self.internalport('status -f value', check=False)
            self.assertEqual(1, done.returncode)
            self.assertIn('no-heartbeat', done.stderr)
            self.assertNotIn('unfiltered', done.stdout)
            self.assertEqual(0, probed.leaked)
            qvb = cloud.device('qvb', self.port)
            HOST.run('tc', 'qdisc', 'delete', 'dev', qvb, 'clsact')
            cloud.wait_until(lambda: probed.leaked, 'the port is open')
        said = self.internalport('status -f value', check=False).stdout
        self.assertIn(f'unfiltered: {qvb} has no BPF program', said)

    def test_explain_and_real_packets_follow_a_change_of_rules(self):
        def fate(*arguments):
            return HOST.output(
                *('internalport', 'explain', '--port', self.port.id),
                *('--address', '198.51.100.1', '--direction', *arguments),
            )

        ping = ('ingress', '--protocol=icmp')
        self.assertIn('It passes', fate(*ping))
        self.assertIn('It passes', fate('egress', '--protocol=icmp'))
        for forged in ('address=192.0.2.9', 'mac=02:00:00:00:00:01'):
            said = fate('egress', '--protocol=icmp', f'--guest-{forged}')
            self.assertIn("is not the port's source", said)
        self.assertTrue(self.guest.answers_ping())
        network = cloud.api().network
        for rule in network.security_group_rules(
            security_group_id=self.guest.security_group.id, protocol='icmp'
        ):
            network.delete_security_group_rule(rule)
        cloud.wait_until(
            lambda: not self.guest.answers_ping(), 'it is refused'
        )
        self.assertIn('no ingress rule for IPv4 allows icmp', fate(*ping))
        self.guest.run('true')
