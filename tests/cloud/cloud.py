# SPDX-License-Identifier: Apache-2.0
"""The cloud of ``tools/cloud``, as a test inside it sees it.

Hosts are read with ip, ovs-vsctl and iptables-save, never with our own code.
"""

from concurrent import futures
import dataclasses
import functools
import json
import os
import pathlib
import re
import shlex
import subprocess
import time

import fixtures
import openstack
import testtools

FULL = bool(os.environ.get('INTERNALPORT_TEST_FULL'))

# Every wait is so much longer where compute2 is the lab VM.
PATIENCE = 6 if pathlib.Path('/run/cloud/vm').exists() else 1

BPF = pathlib.Path('/run/cloud/bpf').exists()

OPEN_UDP_PORT = 5001
CLOSED_UDP_PORT = 5002

NOVA_CONF = '/etc/nova/nova.conf'
AGENT_CONF = '/etc/neutron/plugins/ml2/openvswitch_agent.ini'
AGENT = 'neutron-openvswitch-agent'
WATCHERS_PROBE = 'qvp-watcher'

# What Nova, os-vif and Neutron name after a port, in devices and in chains.
_PORT_NAME = re.compile(
    r'\b(?:qbr|qvb|qvo|tap|neutron-openvswi-[ios])[0-9a-f]{8}-[0-9a-f]{1,2}\b'
)
# The agent's log has other ids too, but those of requests have a prefix.
_PORT_ID = re.compile(r"(?<=[ '])[0-9a-f]{8}-[0-9a-f-]{27}")


def _only_if(condition):
    def mark(test):
        if not condition:
            test.is_left_out = True
        return test

    return mark


# Each keeps a test, or a class of them, for "tools/test full" or one firewall.
full_only = _only_if(FULL)
bpf_only = _only_if(BPF)
index_only = _only_if(not BPF)


def is_wanted(test):
    method = getattr(test, test.id().rpartition('.')[2], None)
    return not any(hasattr(each, 'is_left_out') for each in (test, method))


@functools.cache
def api():
    """Return the administrator's connection."""
    # Elsewhere, the environment may hold the credentials of a real cloud.
    if not pathlib.Path('/run/cloud/ready').exists():
        raise RuntimeError('run these tests with "tools/cloud run"')
    return openstack.connect()


def run(*command, stdin='', check=True, timeout_s=300):
    """Run a command on compute1, where the tests are."""
    done = subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout_s * PATIENCE,
    )
    if check and done.returncode:
        raise AssertionError(
            f'{shlex.join(command)} exited with {done.returncode}:\n'
            f'{done.stdout}{done.stderr}'
        )
    return done


def wait_until(condition, what, timeout_s=120, poll_s=0.5):
    """Return the first true result of ``condition``."""
    timeout_s *= PATIENCE
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f'waited {timeout_s} s until {what}')
        time.sleep(poll_s)
    return result


def image_id(name='guest'):
    return api().image.find_image(name, ignore_missing=False).id


def device(prefix, port):
    return (prefix + port.id)[:14]


def address(port, version=4):
    addresses = (each['ip_address'] for each in port.fixed_ips)
    return next(each for each in addresses if (':' in each) == (version == 6))


@functools.cache
def in_router():
    """Return the words that run a command in the router's namespace."""
    router = api().network.find_router('router', ignore_missing=False)
    return ('ip', 'netns', 'exec', f'qrouter-{router.id}')


@dataclasses.dataclass(frozen=True)
class Host:
    name: str

    def run(self, *command, **options):
        """Run a command as root. The options are those of ``run``."""
        return run('ssh', self.name, shlex.join(command), **options)

    def output(self, *command):
        return self.run(*command).stdout.strip()

    def service(self, action, *names):
        """Start, stop, restart, pause or resume services."""
        self.run('cloud-service', action, *names)

    def link_kind(self, port):
        """Return 'internal', 'veth', or None unless it is wholly one."""
        qbr, qvb, qvo = (device(p, port) for p in ('qbr', 'qvb', 'qvo'))
        rows = self.output(
            *('ovs-vsctl', '--format=csv', '--data=bare', '--no-headings'),
            *('--columns=name,type', 'find', 'Interface'),
            f'external_ids:iface-id={port.id}',
        )
        links = self.links()
        if links.get(qvb, {}).get('master') != qbr:
            return None
        if rows == f'{qvb},internal' and qvo not in links:
            return 'internal'
        if rows == f'{qvo},' and links[qvb].get('link') == qvo:
            return 'veth'
        return None

    def wait_for_veth(self, port, command='internalport'):
        wait_until(lambda: self.link_kind(port) == 'veth', 'it is a veth')
        # This waits for the port's lock, and so for the conversion's end.
        self.run(command, 'convert', '--to', 'veth', '--port', port.id)

    def interface(self, port, column):
        return self.output(
            *('ovs-vsctl', '--bare', f'--columns={column}', 'find'),
            *('Interface', f'external_ids:iface-id={port.id}'),
        )

    def flows_from(self, port):
        return self.output(
            *('ovs-ofctl', '-O', 'OpenFlow13', 'dump-flows', 'br-int'),
            f'in_port={self.interface(port, "ofport")}',
        )

    def links(self):
        """Return what "ip link" says of each device, by its name."""
        listed = json.loads(self.output('ip', '-json', 'link'))
        return {link['ifname']: link for link in listed}

    def filter_bridges(self, value):
        name = 'net.bridge.bridge-nf-call'
        self.run('sysctl', *(f'{name}-ip{v}tables={value}' for v in ('', 6)))

    def repeat(self, *command, timeout_s=120):
        """Run a command until it succeeds, or fail with its last words."""
        deadline = time.monotonic() + timeout_s * PATIENCE
        while self.run(*command, check=time.monotonic() > deadline).returncode:
            time.sleep(1)

    def leave_bpf(self):
        self.repeat('internalport', 'leave')

    def has_rules(self, port):
        return self.has_program(port) or self.has_chains(port)

    def has_program(self, port):
        show = ('tc', 'filter', 'show', 'dev', device('qvb', port), 'egress')
        return 'internalport' in self.run(*show, check=False).stdout

    def has_chains(self, port):
        """Whether both families send the port's traffic to its chains."""
        tap = device('tap', port)
        jumps = [
            f'--physdev-{direction} {tap} .* -j '
            f'neutron-openvswi-{chain}{tap[3:13]}'
            for direction, chain in (('out', 'i'), ('in', 'o'))
        ]
        saved = [
            self.output(program, '-t', 'filter')
            for program in ('iptables-save', 'ip6tables-save')
        ]
        return all(re.search(jump, text) for jump in jumps for text in saved)

    @property
    def agent_log(self):
        return pathlib.Path('/run/cloud/log', self.name, f'{AGENT}.log')

    def forgotten_ports(self):
        """Return the ids of the ports whose rules the agent has abandoned.

        If a port goes while Neutron 29's agent handles an update of it, the
        agent skips it, and then ignores its removal. A stock host does too.
        """
        forgotten = set()
        for line in self.agent_log.read_text(errors='replace').splitlines():
            if 'was not found on the integration bridge' in line:
                forgotten.update(_PORT_ID.findall(line))
            elif 'Preparing filters' in line or 'Remove device filter' in line:
                forgotten.difference_update(_PORT_ID.findall(line))
        return forgotten

    def leftovers(self):
        """Return all that ports have on this host, to compare with later.

        That is every device, OVS port and note, and each name in a rule, but
        for the rules of ``forgotten_ports``.
        """
        # A router's trusted port gets its rules only with the first guest's.
        rules = self.output(
            *('sh', '-c'),
            '{ iptables-save; ip6tables-save; } | sed "/trusted/d"',
        )
        rows = self.output(
            'ovs-vsctl', '--bare', '--columns=name', 'list', 'Interface'
        )
        notes = self.output(
            *('sh', '-c'),
            'ovs-vsctl --bare --columns=external_ids list Open_vSwitch; '
            'ovs-vsctl --bare --columns=external_ids list Bridge',
        )
        forgotten = self.forgotten_ports()
        found = {
            'device': self.links(),
            # The agent adds a tunnel whenever it learns of another host.
            'row': [r for r in rows.split() if not r.startswith('vxlan-')],
            'note': [n for n in notes.split() if 'internalport' in n],
            'rule': [
                name
                for name in _PORT_NAME.findall(rules)
                if not any(port_id[:10] in name for port_id in forgotten)
            ],
        }
        named = {f'{kind} {name}' for kind in found for name in found[kind]}
        # That is no port's, and comes and goes whenever the agent is slow.
        return {each for each in named if not each.endswith(WATCHERS_PROBE)}


COMPUTE1 = Host('compute1')
COMPUTE2 = Host('compute2')
HOSTS = (COMPUTE1, COMPUTE2)


def on_every_host(script):
    with futures.ThreadPoolExecutor() as pool:
        list(pool.map(lambda host: host.run('sh', '-ec', script), HOSTS))


class Guest(fixtures.Fixture):
    """A guest that answers SSH. Only SSH, ICMP and OPEN_UDP_PORT are open."""

    network_name = 'private'

    def __init__(self, host, ports=1, image='guest', boots=True):
        self._boots = boots
        self._image = image
        self._first_host = host
        self._port_count = ports

    def _setUp(self):
        self.security_group = self._create_security_group()
        self.ports = [self.create_port() for _ in range(self._port_count)]
        if self._boots:
            self.boot()

    def boot(self):
        server = api().compute.create_server(
            name='guest',
            image_id=image_id(self._image),
            flavor_id='small',
            key_name='cloud',
            networks=[{'port': port.id} for port in self.ports],
            availability_zone=f'nova:{self._first_host.name}',
        )
        self.id = server.id
        self.addCleanup(self.delete)
        self.wait_for_status('ACTIVE')
        self.wait_for_ssh()

    def _create_security_group(self):
        network = api().network
        group = network.create_security_group(name='guest')
        self.addCleanup(network.delete_security_group, group)
        opened = {'tcp': 22, 'udp': OPEN_UDP_PORT, 'icmp': None}
        for protocol, number in opened.items():
            network.create_security_group_rule(
                security_group_id=group.id,
                direction='ingress',
                protocol=protocol,
                port_range_min=number,
                port_range_max=number,
            )
        return group

    def create_port(self, **attributes):
        """Make a port in the guest's security group, without attaching it."""
        network = api().network
        ours = network.find_network(self.network_name, ignore_missing=False)
        attributes.setdefault('security_group_ids', [self.security_group.id])
        port = network.create_port(network_id=ours.id, **attributes)
        self.addCleanup(network.delete_port, port)
        return port

    @property
    def port(self):
        return self.ports[0]

    @property
    def host(self):
        return Host(api().compute.get_server(self.id).compute_host)

    def ssh(self, command):
        """Return the words that run a shell command in the guest."""
        login = ('ssh', f'-oConnectTimeout={5 * PATIENCE}', address(self.port))
        return (*self.beside(), *login, command)

    def beside(self):
        """Return the words that run a command on the guest's network."""
        return in_router()

    def run(self, command, **options):
        return run(*self.ssh(command), **options)

    def answers_ping(self):
        ping = ('ping', '-c', '1', '-w', '5', address(self.port))
        return run(*in_router(), *ping, check=False).returncode == 0

    def boot_id(self):
        return self.run('cat /proc/sys/kernel/random/boot_id').stdout

    def wait_for_ssh(self):
        wait_until(
            lambda: self.run('true', check=False).returncode == 0,
            'the guest answers SSH',
        )

    def wait_for_status(self, status):
        def reached():
            server = api().compute.get_server(self.id)
            if server.status == 'ERROR':
                raise AssertionError(f'the guest failed: {server.fault}')
            return server.status == status and not server.task_state

        wait_until(reached, f'the guest is {status}', timeout_s=300)

    def open_port(self, number):
        """Allow a UDP port, and return the rule."""
        return api().network.create_security_group_rule(
            security_group_id=self.security_group.id,
            direction='ingress',
            protocol='udp',
            port_range_min=number,
            port_range_max=number,
        )

    def delete(self):
        compute = api().compute
        compute.delete_server(self.id)
        wait_until(
            lambda: self.id not in (s.id for s in compute.servers(False)),
            'the guest is gone',
        )


class TestCase(testtools.TestCase):
    def assert_plugged(self, host, port, kind):
        """The port has that kind of link, and is soon filtered and ACTIVE."""
        self.assertEqual(kind, host.link_kind(port))
        wait_until(lambda: host.has_rules(port), 'the port has its rules')
        wait_until(
            lambda: api().network.get_port(port.id).status == 'ACTIVE',
            'the port is ACTIVE',
        )

    def hot_plug(self, guest, port):
        compute = api().compute
        compute.create_server_interface(guest.id, port_id=port.id)
        self.addCleanup(self.assert_nothing_left, guest.host, port)
        self.addCleanup(compute.delete_server_interface, port.id, guest.id)

    def assert_nothing_left(self, host, port):
        """Soon no device, OVS port, note or rule is named after the port."""
        self.assert_soon_empty(
            lambda: {n for n in host.leftovers() if port.id[:10] in n}
        )

    def assert_soon_empty(self, look):
        deadline = time.monotonic() + 60 * PATIENCE
        while left := look():
            self.assertLess(time.monotonic(), deadline, f'left: {left}')
            time.sleep(0.5)

    def assert_filtered(self, probe):
        self.assertEqual(0, probe.leaked, 'packets passed to a closed port')
        self.assertGreater(probe.passed, 0, 'the probe never got through')

    def open_connection(self, guest):
        """Return a check that one TCP connection to the guest still works."""
        session = self.enterContext(
            subprocess.Popen(
                ['timeout', '1800', *guest.ssh('cat')],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
            )
        )
        self.addCleanup(session.stdin.close)

        def assert_alive():
            session.stdin.write(b'alive\n')
            self.assertEqual(b'alive\n', session.stdout.readline())

        assert_alive()
        return assert_alive

    @classmethod
    def use_class_fixture(cls, fixture):
        """Set up a fixture that the tests of the class share."""
        fixture.setUp()
        cls.addClassCleanup(fixture.cleanUp)
        return fixture
