# SPDX-License-Identifier: Apache-2.0
"""Real sockets, over the kernel's datapath, on a Linux without br_netfilter.

One guest has an internal port, and the other a veth. Neutron is left out, as
the lab VM would take minutes to import it.
"""

from concurrent import futures
import pathlib
import socket
import time
import unittest

from pyroute2 import netns

from os_vif_internalport.bench.lab.network import switch
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bpf import firewall
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import programs as bpf_programs
from os_vif_internalport.bpf.policy import rules

INTERNAL, VETH = GUESTS = ('1', '2')
OPEN, CLOSED = 80, 22
PATIENCE_S = 120
ADD_INTERNAL = (
    *('add-port', 'br-int', 'qvb1', '--'),
    *('set', 'Interface', 'qvb1', 'type=internal'),
)


def address(guest, version=4):
    return f'192.0.2.{guest}' if version == 4 else f'2001:db8::{guest}'


def filter_of(guest):
    """The guest with the internal port does all of the dropping."""
    ports = (OPEN, OPEN) if guest == INTERNAL else rules.ALL_PORTS
    mac = bytes.fromhex(f'fa163e00000{guest}')
    allowed = (
        rules.Rule(direction, version, protocol, ports)
        for direction in layout.Direction
        for version in (4, 6)
        for protocol in (socket.IPPROTO_TCP, socket.IPPROTO_UDP)
    )
    own = (address(guest), address(guest, 6), 'fe80::/64')
    return rules.Filter(
        layout.Mode.STATEFUL,
        (rules.Group('web', frozenset(allowed)),),
        sources=frozenset(rules.Source(mac, rules.network(a)) for a in own),
    )


def run(command):
    return programs.run(*command.split())


def await_shortcuts():
    deadline = time.monotonic() + PATIENCE_S
    for found in map(hooks.devices, GUESTS):
        while not (
            hooks.attached(found.tap, *hooks.TAP)
            and hooks.attached(found.qvb, hooks.QVB[1])
        ):
            assert time.monotonic() < deadline
            time.sleep(0.2)


class DatapathTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.switch = cls.enterClassContext(switch.Switch('/tmp/switch'))
        programs.ip('link add qvb2 type veth peer qvo2', 'link set qvo2 up')
        cls.switch.vsctl(
            *('add-br', 'br-int', '--', 'add-port', 'br-int', 'qvo2', '--'),
            *ADD_INTERNAL,
        )
        for guest in GUESTS:
            programs.ip(
                f'netns add {guest}',
                f'link add qbr{guest} up type bridge mcast_snooping 0',
                f'link set qvb{guest} up master qbr{guest}',
                f'link add tap{guest} up master qbr{guest} type veth '
                f'peer eth0 address fa:16:3e:00:00:0{guest} netns {guest}',
            )
            run(f'ip -n {guest} link set eth0 up')
            run(f'ip -n {guest} address add {address(guest)}/24 dev eth0')
            run(
                f'ip -n {guest} addr add {address(guest, 6)}/64 dev eth0 nodad'
            )
        cls.firewall = firewall.Firewall(1024)
        cls.firewall.apply({guest: filter_of(guest) for guest in GUESTS})
        await_shortcuts()

    def tearDown(self):
        self.assertFalse(pathlib.Path('/sys/module/br_netfilter').exists())

    def socket(self, guest, version, kind, port=0):
        netns.pushns(guest)
        family = socket.AF_INET if version == 4 else socket.AF_INET6
        made = self.enterContext(socket.socket(family, kind))
        netns.popns()
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind((address(guest, version), port))
        made.settimeout(PATIENCE_S)
        return made

    def connect(self, client, server, version=4):
        with self.socket(
            server, version, socket.SOCK_STREAM, OPEN
        ) as listener:
            listener.listen()
            near = self.socket(client, version, socket.SOCK_STREAM)
            near.connect(listener.getsockname())
            far = self.enterContext(listener.accept()[0])
        far.settimeout(PATIENCE_S)
        return near, far

    def assertCarries(self, source, sink, size=1 << 20):
        with futures.ThreadPoolExecutor() as pool, sink.makefile('rb') as file:
            pool.submit(source.sendall, bytes(size))
            self.assertEqual(size, len(file.read(size)))

    def arrivals(self, client, server, port=OPEN, version=4, count=1, size=8):
        sender = self.socket(client, version, socket.SOCK_DGRAM)
        with self.socket(server, version, socket.SOCK_DGRAM, port) as receiver:
            for _ in range(count):
                sender.sendto(bytes(size), receiver.getsockname())
            receiver.settimeout(3)
            for arrived in range(count):
                try:
                    receiver.recv(size)
                except socket.timeout:
                    return arrived
        return count

    def test_it_passes_streams_and_fragments_to_the_open_port_only(self):
        for ends in (GUESTS, GUESTS[::-1]):
            for version in (4, 6):
                near, far = self.connect(*ends, version)
                self.assertCarries(near, far)
                self.assertCarries(far, near)
                for port, expected in ((OPEN, 1), (CLOSED, 0)):
                    arrived = self.arrivals(*ends, port, version, size=4000)
                    self.assertEqual(expected, arrived)
        for report in self.firewall.reports():
            self.assertEqual(0, report.drops[layout.Verdict.MALFORMED])

    def test_this_kernel_loads_the_bypass(self):
        shared = self.firewall.maps.by_name
        loaded = libbpf.load(bpf_programs.BYPASS_OBJECT, shared, {})
        self.assertIn('routes', loaded['vtep_ingress'].maps())

    def test_the_policing_of_libvirt_and_of_open_vswitch_holds(self):
        self.connect(*GUESTS)
        burst = {'count': 40, 'size': 1000}
        self.assertEqual(40, self.arrivals(INTERNAL, VETH, **burst))
        run(
            'tc filter add dev tap1 parent ffff: protocol all u32 match u32 0 '
            '0 police rate 8kbit burst 4kb mtu 64kb drop flowid :1'
        )
        self.assertIn(self.arrivals(INTERNAL, VETH, **burst), range(1, 20))
        self.assertEqual(0, self.arrivals(INTERNAL, VETH, CLOSED))
        run('tc qdisc del dev tap1 ingress')
        await_shortcuts()

        self.assertEqual(40, self.arrivals(VETH, INTERNAL, **burst))
        limit = ['set', 'Interface', 'qvo2', 'ingress_policing_burst=32']
        self.switch.vsctl(*limit, 'ingress_policing_rate=8')
        self.addCleanup(self.switch.vsctl, *limit, 'ingress_policing_rate=0')
        self.assertIn(self.arrivals(VETH, INTERNAL, **burst), range(1, 20))

    def test_a_connection_outlives_the_internal_ports_device(self):
        near, far = self.connect(VETH, INTERNAL)
        old = hooks.devices(INTERNAL).qvb
        self.switch.vsctl('del-port', 'qvb1')
        self.switch.vsctl(*ADD_INTERNAL)
        programs.ip('link set qvb1 up master qbr1')
        self.assertNotEqual(old, hooks.devices(INTERNAL).qvb)
        await_shortcuts()
        self.assertCarries(far, near)
        self.assertEqual(0, self.arrivals(VETH, INTERNAL, CLOSED))
