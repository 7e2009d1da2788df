# SPDX-License-Identifier: Apache-2.0
"""An operator finds why a guest cannot reach its router, by our commands."""

import json
import shlex
import subprocess
import sys

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import test_bpf

HOST = cloud.COMPUTE1
FORGED, LIMIT, ECHO_PORT = '198.51.100.9', 64, 7000
# It holds as many connections as it gets, until its input ends.
FILL = f"""
import contextlib, socket, sys
held = []
with contextlib.suppress(TimeoutError):
    while len(held) < 2 * {LIMIT}:
        held.append(socket.create_connection((sys.argv[1], {ECHO_PORT}), 8))
        held[-1].send(b'x')
        held[-1].recv(1)
print(len(held), flush=True)
sys.stdin.read()
"""


@cloud.full_only
class WhyTest(cloud.TestCase):
    def setUp(self):
        super().setUp()
        if not cloud.BPF:
            self.useFixture(test_bpf.BpfFirewall(HOST))
        self.useFixture(
            configured.AgentOption(
                HOST, 'securitygroup', 'bpf_connections_per_port', LIMIT
            )
        )
        self.guest = self.useFixture(cloud.Guest(HOST))
        self.group = self.guest.security_group.id
        # One session serves throughout, as a full table would refuse another.
        self.shell = self.start(*self.guest.ssh('sh'))
        self.router = self.in_guest("ip route | awk '/default/ {print $3}'")

    def start(self, *command):
        process = subprocess.Popen(
            ['timeout', '900', *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.enterContext(process)
        self.addCleanup(process.terminate)
        return process

    def in_guest(self, command):
        print(f'echo $({command})', file=self.shell.stdin, flush=True)
        return self.shell.stdout.readline().strip()

    def reaches_router(self, options=''):
        ping = f'ping -c1 -W2 {options} {self.router} >/dev/null'
        return self.in_guest(f'{ping} && echo yes') == 'yes'

    def ask(self, arguments):
        words = [*arguments.split(), '--port', self.guest.port.id, '-fjson']
        done = HOST.run('internalport', *words, check=False)
        self.assertIn(done.returncode, (0, 1), done.stderr)
        return json.loads(done.stdout)

    def why_not(self, options=''):
        """Follow the drops, and have the ping's drop explained."""
        follow = (
            f'internalport drops --follow -fjson --port {self.guest.port.id}'
        )
        follower = self.start(*shlex.split(follow))
        pings = f'ping -w 20 {options} {self.router}'
        ping = self.in_guest(f'{pings} >/dev/null 2>&1 & echo $!')
        drop = next(
            each
            for each in map(json.loads, follower.stdout)
            if each.get('protocol') == 'icmp'
        )
        self.in_guest(f'kill {ping}')
        self.assertEqual(self.router, drop['destination'])
        counted = [each['cause'] for each in self.ask('drops')]
        self.assertIn(drop['cause'], counted)
        told = self.ask(
            f'explain --direction {drop["direction"]} --protocol icmp '
            f'--address {self.router} --guest-address {drop["source"]}'
        )
        return drop['cause'], told['path'][-1]

    def allow(self, direction='egress', **fields):
        before = len(self.ask('rules'))
        cloud.api().network.create_security_group_rule(
            security_group_id=self.group, direction=direction, **fields
        )
        cloud.wait_until(lambda: len(self.ask('rules')) > before, 'it holds')

    def test_a_rule_a_member_a_source_and_room_are_each_missed(self):
        network = cloud.api().network
        for rule in network.security_group_rules(
            security_group_id=self.group, direction='egress'
        ):
            network.delete_security_group_rule(rule)
        cloud.wait_until(lambda: not self.reaches_router(), 'it is refused')
        self.assertEqual(
            ('no_rule', 'no egress rule for IPv4 allows icmp'), self.why_not()
        )

        self.allow(protocol='icmp', remote_group_id=self.group)
        self.assertIn(
            f'only towards members of group {self.group}, and {self.router} '
            'is not one',
            self.why_not()[1],
        )

        self.allow(protocol='icmp', remote_ip_prefix=f'{self.router}/32')
        self.assertTrue(self.reaches_router())
        [used] = [
            r
            for r in self.ask('rules')
            if r['ip_range'] and r['security_group']
        ]
        self.assertEqual(1, used['connections'])
        pings = self.ask('connections --protocol icmp')
        # Those that a deleted rule let in have no group any more.
        groups = filter(None, (each['security_group'] for each in pings))
        self.assertEqual([self.group], list(groups))

        self.in_guest(f'ip address add {FORGED}/32 dev eth0')
        cause, reason = self.why_not(f'-I {FORGED}')
        self.assertEqual('spoofed', cause)
        self.assertIn(f'only from {cloud.address(self.guest.port)}', reason)

        self.fill_the_table()
        cause, reason = self.why_not()
        self.assertEqual('table_full', cause)
        self.assertIn(f'{LIMIT} connections, which is its limit', reason)
        held = self.ask(f'connections --dst-port {ECHO_PORT}')
        self.assertGreater(len(held), LIMIT - 4)

    def fill_the_table(self):
        ports = {'port_range_min': ECHO_PORT, 'port_range_max': ECHO_PORT}
        self.allow('ingress', protocol='tcp', **ports)
        self.in_guest(f'nc -ll -p {ECHO_PORT} -e cat >/dev/null 2>&1 &')
        address = cloud.address(self.guest.port)
        filler = self.start(
            *cloud.in_router(), sys.executable, '-c', FILL, address
        )
        self.assertLess(int(filler.stdout.readline()), LIMIT)
