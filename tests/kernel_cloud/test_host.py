# SPDX-License-Identifier: Apache-2.0
"""What differs on the kernel datapath, beside the real agent.

The router and DHCP are on the other host.
"""

import json
import pathlib
import shlex
import subprocess
import time

from tests.cloud import cloud
from tests.cloud import configured
from tests.cloud import probe
from tests.cloud import test_features
from tests.cloud import test_qos

HOST = cloud.COMPUTE2
RATE = 200 // cloud.PATIENCE
LIMIT_KBIT_S = 1000

RELOAD = """
umask 007
export OVS_DBDIR=/run/openvswitch OVS_SYSCONFDIR=/run OVS_LOGDIR=/run
export MODPROBE_OPTIONS='-d /run/cloud/vm/kernel'
/usr/share/openvswitch/scripts/ovs-ctl force-reload-kmod \
    --no-monitor --no-record-hostname --system-id=lab >/run/reload.log 2>&1
cat /run/reload.log
"""
# For each line of input, it prints how many datagrams it has got so far.
SERVICE = f"""
import contextlib, socket, sys
service, count = socket.socket(type=socket.SOCK_DGRAM), 0
service.setblocking(False)
service.bind(('', {cloud.OPEN_UDP_PORT}))
for _ in sys.stdin:
    with contextlib.suppress(BlockingIOError):
        while service.recv(9):
            count += 1
    print(count, flush=True)
"""
CALLER = f"""
import select, socket, sys
caller = socket.socket(type=socket.SOCK_DGRAM)
caller.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
caller.bind(('198.51.100.1', 0))
for _ in range(18_000):
    caller.sendto(b'hello', ('255.255.255.255', {cloud.OPEN_UDP_PORT}))
    if select.select([sys.stdin], [], [], 0.1)[0]:
        break
"""


def reload_the_module(test, port):
    # Anywhere else, this would take the machine's own module away.
    test.assertTrue(pathlib.Path('/run/cloud/vm').exists(), 'no lab VM')
    qvb = cloud.device('qvb', port)
    before = HOST.links()[qvb]['ifindex']
    said = HOST.output('sg', 'nova', '-c', RELOAD)
    test.assertIn('Removing openvswitch module', said)
    test.assertNotEqual(before, HOST.links()[qvb]['ifindex'])


class ContainerTest(cloud.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.guest = cls.use_class_fixture(cloud.Guest(HOST, image='container'))
        cls.port = cls.guest.port

    def start(self, *command):
        pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE}
        return self.enterContext(subprocess.Popen(command, bufsize=0, **pipes))

    def call_the_hypervisor(self):
        """Return a count of what it gets from the tenant's network."""
        listen = shlex.join(['python', '-IS', '-c', SERVICE])
        service = self.start('ssh', HOST.name, listen)

        def count():
            service.stdin.write(b'\n')
            return int(service.stdout.readline())

        count()
        self.start(*cloud.in_router(), 'python', '-IS', '-c', CALLER)
        return count

    def test_a_reload_of_the_module_opens_nothing_and_heals(self):
        self.assert_plugged(HOST, self.port, 'internal')
        qvb = cloud.device('qvb', self.port)
        assert_alive = self.open_connection(self.guest)
        reached = self.call_the_hypervisor()
        with probe.Probe(self.port, rate=RATE, limit_s=1800) as probed:
            probed.wait_until_passing()
            reload_the_module(self, self.port)
            probed.wait_until_passing()
            assert_alive()
        print(f'[{probed.leaked} leaked, {probed.passed} passed]', flush=True)
        self.assert_filtered(probed)
        # BPF's shortcut carries traffic before the link is back in its bridge.
        cloud.wait_until(lambda: HOST.link_kind(self.port), 'it is rewired')
        self.assert_plugged(HOST, self.port, 'internal')
        self.assertEqual(0, reached())

        # Only our tables stand between that caller and the service.
        HOST.service('pause', 'nova-compute')
        self.addCleanup(
            cloud.wait_until,
            lambda: HOST.link_kind(self.port) and self.guest.answers_ping(),
            'it is rewired',
        )
        self.addCleanup(HOST.service, 'resume', 'nova-compute')
        HOST.run('ip', 'link', 'set', qvb, 'nomaster')
        time.sleep(5)
        self.assertIsNone(HOST.link_kind(self.port))
        self.assertEqual(0, reached())
        HOST.run('nft', 'delete table inet internalport')
        cloud.wait_until(reached, 'the hypervisor is reached', 5)

    def received_kbit_s(self, *options):
        number = str(cloud.OPEN_UDP_PORT)
        serve = f'iperf3 -s -1 -p {number} --forceflush'
        server = self.start(*self.guest.ssh(serve))
        while b'listening' not in (line := server.stdout.readline()):
            self.assertTrue(line, 'iperf3 has ended')
        done = cloud.run(
            *(*cloud.in_router(), 'iperf3', '-c', cloud.address(self.port)),
            *('-p', number, '--json', '--udp', '--time', '15', '-l', '1400'),
            *('--bitrate', f'{3 * LIMIT_KBIT_S}K', *options),
        )
        server.communicate()
        received = json.loads(done.stdout)['end']['sum_received']
        return received['bits_per_second'] / 1000

    def wait_for_limits(self, *directions):
        def in_force():
            shown = HOST.run(
                *('tc', 'qdisc', 'show', 'dev'),
                cloud.device('qvo', self.port),
                check=False,
            ).stdout
            kinds = {'ingress': 'qdisc htb', 'egress': 'qdisc ingress'}
            return [*directions] == [k for k in kinds if kinds[k] in shown]

        cloud.wait_until(in_force, f'the limits are {directions}', poll_s=3)

    def test_limits_hold_in_both_directions(self):
        network = cloud.api().network
        network.create_security_group_rule(
            security_group_id=self.guest.security_group.id,
            direction='ingress',
            protocol='tcp',
            port_range_min=cloud.OPEN_UDP_PORT,
            port_range_max=cloud.OPEN_UDP_PORT,
        )
        self.assert_plugged(HOST, self.port, 'internal')
        self.useFixture(configured.Qos(HOST))
        HOST.wait_for_veth(self.port, 'cloud-internalport')
        policy = test_qos.give_policy(self, self.port)
        for direction in ('ingress', 'egress'):
            rule = network.create_qos_bandwidth_limit_rule(
                policy, max_kbps=LIMIT_KBIT_S, direction=direction
            )
            self.wait_for_limits(direction)
            rates = self.received_kbit_s(), self.received_kbit_s('--reverse')
            print(f'[{direction}: {rates[0]:.0f} to it, {rates[1]:.0f} from]')
            limited, free = rates if direction == 'ingress' else rates[::-1]
            self.assertAlmostEqual(1, limited / LIMIT_KBIT_S, delta=0.25)
            self.assertGreater(free, 2 * LIMIT_KBIT_S)
            network.delete_qos_bandwidth_limit_rule(rule, policy)
            self.wait_for_limits()

    def test_with_the_extension_a_local_ip_answers(self):
        self.useFixture(test_features.LocalIp(HOST))
        server = self.useFixture(cloud.Guest(HOST, image='container'))
        self.assert_plugged(HOST, server.port, 'veth')
        test_features.assert_a_local_ip_answers(self, self.guest, server)
