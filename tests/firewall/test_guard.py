# SPDX-License-Identifier: Apache-2.0
"""A port that has no rules passes no IP packet, and all others work on."""

import json
import pathlib
import random
import socket

from oslo_config import cfg
from scapy.layers import inet
from scapy.layers import inet6
from scapy.layers import l2
import testtools

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs
from tests.firewall import cloud as cloud_
from tests.firewall import host as host_
from tests.firewall import test_verdicts

NEW = 'abcdef01-2345-4678-8000-000000000000'
NEWCOMER = cloud_.Port('fa:16:3e:00:01:00', cloud_.SPARE, ['open'])
HYPERVISOR = '203.0.113.1'
# Both directions, in both IP versions.
OPEN, CLOSED = [True] * 4, [False] * 4


def small_cloud():
    """A filtered port, one without port security, and a trusted one."""
    cloud = cloud_.Cloud(random.Random(1), 2)
    for port, is_secured in zip(cloud.ports.values(), (True, False)):
        port.groups, port.is_secured = ['open'], is_secured
    cloud.rules['open'] = [
        {'direction': direction, 'ethertype': version, 'protocol': 'udp'}
        for direction in ('ingress', 'egress')
        for version in ('IPv4', 'IPv6')
    ]
    return cloud


def datagram(source, target, number=9):
    ip = inet6.IPv6 if ':' in source[1] else inet.IP
    return bytes(
        l2.Ether(src=source[0], dst=target[0])
        / ip(src=source[1], dst=target[1])
        / inet.UDP(sport=number, dport=number)
    )


def apply_nothing(driver):
    with driver.defer_apply():
        driver.remove_trusted_ports([NEW])


def update(driver, device):
    with driver.defer_apply():
        driver.update_port_filter(device)
    return device['device'] in driver.ports


def turn_security_groups_off():
    cfg.CONF.set_override('enable_security_group', False, 'SECURITYGROUP')


def restore(program, saved):
    path = pathlib.Path('/run', f'{program}-{random.getrandbits(64)}')
    path.write_text(saved)
    programs.run(f'{program}-restore', str(path))


def wrap_name(driver):
    return driver.iptables.wrap_name


def reaches_the_hypervisor(port_id, port):
    """Send a datagram to the MAC of the port's bridge."""
    short_id = port_id[:11]
    programs.ip(f'address replace {HYPERVISOR} dev lo', 'link set lo up')
    programs.run('sysctl', 'net.ipv4.conf.all.rp_filter=0')
    programs.run('sysctl', f'net.ipv4.conf.qbr{short_id}.rp_filter=0')
    [bridge] = json.loads(
        programs.run('ip', '-j', 'link', 'show', f'qbr{short_id}')
    )
    frame = datagram(
        (port.mac, port.addresses[4]), (bridge['address'], HYPERVISOR)
    )
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as service:
        service.bind((HYPERVISOR, 9))
        service.settimeout(0.5)
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as guest:
            guest.sendto(frame, (f't{short_id}', 0))
        try:
            service.recv(1)
        except socket.timeout:
            return False
    return True


class HostTestCase(testtools.TestCase):
    backend = 'nft'

    def setUp(self):
        super().setUp()
        self.cloud = small_cloud()
        self.known = [*self.cloud.ports, *self.cloud.trusted]
        self.host = host_.Remote(self.backend)
        self.addCleanup(self.host.close)
        self.host.plug([NEW, *self.known])

    def passes(self, port_id, tag=b''):
        port = self.cloud.ports.get(port_id, NEWCOMER)
        frames = []
        for version in (4, 6):
            near = port.mac, port.addresses[version]
            far = cloud_.OUTSIDE_MAC, cloud_.OUTSIDE[version]
            frames.append((port_id, True, datagram(near, far)))
            frames.append((port_id, False, datagram(far, near, 10)))
        frames = [(*rest, f[:12] + tag + f[12:]) for *rest, f in frames]
        return [*map(bool, self.host.send(frames))]

    def lines(self):
        return test_verdicts.lines(self.host.rules())

    def assertOnlyTheNewPortIs(self, state):
        self.assertEqual(state, self.passes(NEW))
        self.assertEqual([OPEN] * 3, [*map(self.passes, self.known)])


class GuardTest(HostTestCase):
    def test_from_the_load_of_the_driver_until_the_port_has_rules(self):
        self.assertEqual(OPEN, self.passes(NEW))
        self.host.load(firewall.INDEXED)
        self.assertEqual(CLOSED, self.passes(NEW))
        self.host.follow(self.cloud)
        self.assertOnlyTheNewPortIs(CLOSED)
        self.cloud.ports[NEW] = NEWCOMER
        self.host.follow(self.cloud)
        self.assertOnlyTheNewPortIs(OPEN)
        del self.cloud.ports[NEW]
        self.host.follow(self.cloud)
        self.assertOnlyTheNewPortIs(CLOSED)
        self.cloud.trusted.append(NEW)
        self.host.follow(self.cloud)
        self.assertOnlyTheNewPortIs(OPEN)
        self.assertEqual([], self.host.apply_again())

    def test_a_restart_cuts_no_guest_and_stock_takes_the_guard_away(self):
        self.host.start(firewall.STOCK, self.cloud)
        stocks = self.lines()
        self.assertOnlyTheNewPortIs(OPEN)
        for _ in ('after stock', 'after ours'):
            self.host.load(firewall.INDEXED)
            self.assertOnlyTheNewPortIs(CLOSED)
            self.host.drive(apply_nothing)
            self.assertOnlyTheNewPortIs(CLOSED)
            self.host.follow(self.cloud)
            self.assertOnlyTheNewPortIs(CLOSED)
        self.host.start(firewall.STOCK, self.cloud)
        self.assertOnlyTheNewPortIs(OPEN)
        self.assertEqual(stocks, self.lines())


class TaggedTest(HostTestCase):
    """A new port is a trunk of every VLAN, and iptables sees none of them."""

    def assertTagged(self, state, port_id):
        for tag in ('81000007', '88a80007'):
            self.assertEqual(state, self.passes(port_id, bytes.fromhex(tag)))

    def test_they_pass_only_once_the_agent_has_taken_the_device_up(self):
        self.host.start(firewall.STOCK, self.cloud)
        self.assertTagged(OPEN, NEW)
        self.host.load(firewall.INDEXED)
        self.assertTagged(CLOSED, NEW)
        for port_id in self.known:
            self.assertTagged(OPEN, port_id)
        self.cloud.ports[NEW] = NEWCOMER
        self.host.follow(self.cloud)
        self.assertTagged(OPEN, NEW)

    def test_a_filtered_ports_new_device_passes_untagged_frames_at_once(self):
        self.host.start(firewall.INDEXED, self.cloud)
        port_id = self.known[0]
        self.host.call(programs.ip, f'link set qvb{port_id[:11]} group 0')
        self.assertTagged(CLOSED, port_id)
        self.assertEqual(OPEN, self.passes(port_id))

    def test_a_later_driver_is_not_hindered(self):
        self.host.start(firewall.INDEXED, self.cloud)
        self.host.start(firewall.STOCK, self.cloud)
        self.assertTagged(OPEN, NEW)


class LegacyGuardTest(GuardTest):
    backend = 'legacy'


class OddHostTest(HostTestCase):
    def test_another_programs_accept_does_not_open_a_port(self):
        for program in ('iptables', 'ip6tables'):
            accept = f'{program} -A FORWARD -j ACCEPT'
            self.host.call(programs.run, *accept.split())
        self.host.load(firewall.INDEXED)
        self.assertEqual(CLOSED, self.passes(NEW))
        self.host.follow(self.cloud)
        self.assertOnlyTheNewPortIs(CLOSED)

    def test_a_guest_does_not_reach_the_hypervisor_through_its_bridge(self):
        self.assertTrue(self.host.call(reaches_the_hypervisor, NEW, NEWCOMER))
        self.host.load(firewall.INDEXED)
        self.assertFalse(self.host.call(reaches_the_hypervisor, NEW, NEWCOMER))
        self.host.follow(self.cloud)
        self.assertFalse(self.host.call(reaches_the_hypervisor, NEW, NEWCOMER))

    def test_an_update_gives_rules_to_a_port_that_the_agent_skipped(self):
        self.host.start(firewall.INDEXED, self.cloud)
        self.cloud.ports[NEW] = NEWCOMER
        device = self.cloud.device(NEW)
        self.assertTrue(self.host.drive(update, device))
        self.assertOnlyTheNewPortIs(OPEN)
        gone = {**device, 'device': 'f' + NEW[1:]}
        self.assertFalse(self.host.drive(update, gone))

    def test_without_security_groups_there_is_no_guard(self):
        self.host.start(firewall.INDEXED, self.cloud)
        self.host.call(turn_security_groups_off)
        self.host.load(firewall.INDEXED)
        self.assertOnlyTheNewPortIs(OPEN)

    @test_verdicts.with_nat
    def test_the_chains_of_the_first_release_are_replaced_under_traffic(self):
        self.host.start(firewall.INDEXED, self.cloud)
        fresh = self.lines()
        name = self.host.drive(wrap_name)
        for program in ('iptables', 'ip6tables'):
            # As that release's driver left them, for small_cloud().
            saved = pathlib.Path(__file__).with_name(f'36d3ddc.{program}')
            text = saved.read_text().replace('neutron-openvswi', name)
            self.host.call(restore, program, text)
        self.assertOnlyTheNewPortIs(OPEN)
        self.host.load(firewall.INDEXED)
        self.assertOnlyTheNewPortIs(CLOSED)
        self.host.follow(self.cloud)
        self.assertOnlyTheNewPortIs(CLOSED)
        self.assertEqual(fresh, self.lines())
