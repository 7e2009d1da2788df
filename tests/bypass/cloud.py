# SPDX-License-Identifier: Apache-2.0
"""Two hosts with the agent's flows, a router, and a namespace for each guest.

A guest has two addresses in each IP version. Its kernel has the first, and
ignores the frames that a test sends and hears in the name of the second.
"""

import dataclasses
import functools
import pathlib
import socket
import time

from os_vif_internalport.bench.lab.network import agent_flows
from os_vif_internalport.bench.lab.network import switch
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import maps
from os_vif_internalport.bpf.bypass import reading
from os_vif_internalport.bpf.policy import rules
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import namespaces
from tests.bypass import agent

PATIENCE_S = 60
ROUTER = 'qrouter-1'
TUNNELLED, PROVIDER = (1, 2), 3
#: The device with the tunnel's address, and the provider bridge's port.
VTEP, CARD = 'mesh', 'prv'
NETNS = pathlib.Path('/run/netns')


@dataclasses.dataclass(frozen=True)
class Guest:
    number: int
    host: int
    network: int
    has_veth: bool = False

    @property
    def short_id(self):
        return f'{self.number:08x}-00'

    @property
    def port_id(self):
        return f'{self.short_id}00-4000-8000-000000000000'

    @property
    def mac(self):
        return f'fa:16:3e:00:00:{self.number:02x}'

    @property
    def namespace(self):
        return f'guest-{self.number}'

    @property
    def qvb(self):
        return f'qvb{self.short_id}'

    @property
    def row(self):
        return f'qvo{self.short_id}' if self.has_veth else self.qvb

    def address(self, version=4, is_second=False):
        return address(self.network, version, self.number + 100 * is_second)

    def filter(self, ports=rules.ALL_PORTS, mode=layout.Mode.STATEFUL):
        allowed = (
            rules.Rule(direction, version, protocol, ports)
            for direction in layout.Direction
            for version in (4, 6)
            for protocol in (socket.IPPROTO_TCP, socket.IPPROTO_UDP)
        )
        own = [self.address(v, second) for v in (4, 6) for second in (0, 1)]
        mac = bytes.fromhex(self.mac.replace(':', ''))
        return rules.Filter(
            mode,
            (rules.Group('all', frozenset(allowed)),),
            sources=frozenset(
                rules.Source(mac, rules.network(each))
                for each in (*own, 'fe80::/64')
            ),
            port_id=self.port_id,
        )


GUESTS = A, B, C, D, E, F = (
    Guest(10, 0, 1),
    Guest(11, 0, 1, has_veth=True),
    Guest(12, 0, 2),
    Guest(13, 1, 1, has_veth=True),
    Guest(14, 0, PROVIDER),
    Guest(15, 1, PROVIDER),
)
PATHS = {'local': (A, B), 'routed': (A, C), 'vxlan': (A, D), 'vlan': (E, F)}


def address(network, version, number):
    if version == 4:
        return f'198.18.{network}.{number}'
    return f'2001:db8:{network}::{number}'


def gateway_mac(network):
    return f'fa:16:3e:ff:00:{network:02x}'


def inside(namespace):
    return namespaces.inside(NETNS / namespace)


def run(namespace, command):
    with inside(namespace):
        return programs.run(*command.split())


def counters(namespace, device):
    """Return the packets that it has sent, and those that it has received."""
    with inside(namespace):
        lines = pathlib.Path('/proc/thread-self/net/dev').read_text()
    counts = lines.partition(f'{device}:')[2].split()
    return int(counts[9]), int(counts[1])


def wait_for(condition, what=lambda: 'waited in vain'):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, what()
        time.sleep(0.1)


class Host:
    def __init__(self, index):
        self.index, self.name = index, f'host-{index}'
        self.guests = [guest for guest in GUESTS if guest.host == index]
        self.switch = switch.Switch(f'/tmp/{self.name}')
        self.agent = self._given = None
        programs.ip(f'netns add {self.name}')

    def wire(self):
        with inside(self.name):
            self._set('ipv6/conf/default/addr_gen_mode', 1)
            self.switch.start()
            programs.ip(
                *(f'link set {each} up' for each in (VTEP, CARD)),
                f'address add 203.0.113.{self.index + 1}/24 dev {VTEP}',
                *(
                    f'link add {each.qvb} type veth peer {each.row}\n'
                    f'link set {each.row} up'
                    for each in self.guests
                    if each.has_veth
                ),
            )
            self.switch.vsctl(*' -- '.join(self._rows()).split())
            programs.ip(*self._devices())
        inward, outward = agent_flows.for_vlans([PROVIDER])
        self.flows = [*agent_flows.INTEGRATION, *inward]
        for bridge, flows in (
            ('br-int', self.flows),
            ('br-prv', outward),
            ('br-tun', agent_flows.for_tunnels(TUNNELLED, 'vxlan')),
        ):
            self.switch.replace_flows(bridge, flows)
        for guest in self.guests:
            self._configure(guest)
        if not self.index:
            self._configure_router()

    def start_agent(self, reach='all', prepare=None):
        """Unless such a one runs: the lab VM is slow to verify programs."""
        if self.agent and self._given == (reach, prepare):
            return
        self.kill_agent()
        self._given = reach, prepare
        self.agent = agent.Agent(
            self.name, self.switch.connection, reach, prepare
        )
        self.agent.apply({g.short_id: g.filter() for g in self.guests})
        with inside(self.name):
            for found in (hooks.devices(g.short_id) for g in self.guests):
                wait_for(lambda f=found: hooks.attached(f.tap, *hooks.TAP))

    def kill_agent(self):
        if self.agent:
            self.agent.kill()
        self.agent = None

    def maps(self):
        with inside(self.name):
            return maps.Maps(next(hooks.programs()))

    def standing(self, guest):
        return reading.standings(self.maps()).get(guest.short_id, '')

    def await_standing(self, guest, text='yes'):
        """Any but a plain yes may say more."""

        def is_so():
            found = self.standing(guest)
            return found == text or (text != 'yes' and text in found)

        wait_for(is_so, lambda: f'{self.standing(guest)!r} is not {text!r}')

    def slow_packets(self, guest):
        """Count those that it has given to Open vSwitch, and got from it."""
        return counters(self.name, guest.qvb)

    def _rows(self):
        for bridge in ('br-int', 'br-tun', 'br-prv'):
            yield f'add-br {bridge}'
        for bridge, ports in (
            ('br-tun', agent_flows.TO_TUNNELS),
            ('br-prv', agent_flows.TO_VLANS),
        ):
            for on, name, peer in zip(('br-int', bridge), ports, ports[::-1]):
                yield f'add-port {on} {name}'
                yield f'set Interface {name} type=patch options:peer={peer}'
        yield f'add-port br-prv {CARD}'
        yield f'add-port br-tun {agent_flows.TUNNEL}'
        yield (
            f'set Interface {agent_flows.TUNNEL} type=vxlan options:key=flow '
            f'options:local_ip=203.0.113.{self.index + 1} '
            f'options:remote_ip=203.0.113.{2 - self.index}'
        )
        ports = [(g.row, g.port_id, g.mac, g.network) for g in self.guests]
        for network in () if self.index else TUNNELLED:
            name = f'qr-{network}'
            ports.append((name, name, gateway_mac(network), network))
        for name, port_id, mac, network in ports:
            kind = 'vlan' if network == PROVIDER else 'vxlan'
            yield (
                f'add-port br-int {name} tag={network} '
                f'other_config:network_type={kind} '
                f'other_config:segmentation_id={agent_flows.segment(network)}'
            )
            yield (
                f'set Interface {name} external_ids:iface-id={port_id} '
                f'external_ids:attached-mac="{mac}"'
            ) + ' type=internal mtu_request=1500' * (name[:3] != 'qvo')

    def _devices(self):
        for guest in self.guests:
            yield f'netns add {guest.namespace}'
            bridge = f'qbr{guest.short_id}'
            yield f'link add {bridge} up type bridge mcast_snooping 0'
            yield f'link set {guest.qvb} up master {bridge}'
            yield (
                f'link add tap{guest.short_id} up master {bridge} type veth '
                f'peer eth0 address {guest.mac} netns {guest.namespace}'
            )
        if not self.index:
            yield f'netns add {ROUTER}'
            for network in TUNNELLED:
                mac = gateway_mac(network)
                yield f'link set qr-{network} address {mac} netns {ROUTER}'

    def _configure(self, guest):
        commands = ['link set eth0 up']
        for version, rest in ((4, '24'), (6, '64 nodad')):
            commands += [
                f'address add dev eth0 {guest.address(version)}/{rest}',
                f'route add default via {address(guest.network, version, 1)}',
            ]
        with inside(guest.namespace):
            self._set('ipv6/conf/eth0/accept_dad', 0)
            self._set('ipv4/tcp_tso_rtt_log', 15)
            # A busy lab VM sets off tail-loss probes, though nothing is lost.
            self._set('ipv4/tcp_early_retrans', 0)
            programs.ip(*commands)

    def _configure_router(self):
        commands = []
        for network in TUNNELLED:
            device = f'dev qr-{network}'
            commands += [
                f'link set {device} up',
                f'address add {address(network, 4, 1)}/24 {device}',
                f'address add {address(network, 6, 1)}/64 {device} nodad',
                *(
                    f'neigh add {guest.address(version, True)} '
                    f'lladdr {guest.mac} {device}'
                    for guest in GUESTS
                    for version in (4, 6)
                    if guest.network == network
                ),
            ]
        with inside(ROUTER):
            self._set('ipv4/ip_forward', 1)
            self._set('ipv6/conf/all/forwarding', 1)
            self._set('netfilter/nf_conntrack_tcp_be_liberal', 1)
            programs.ip(*commands)

    @staticmethod
    def _set(path, value):
        pathlib.Path('/proc/sys/net', path).write_text(str(value))


@functools.cache
def hosts():
    """They last as long as the lab."""
    made = [Host(index) for index in (0, 1)]
    near, far = (f'mtu 1600 netns {host.name}' for host in made)
    programs.ip(
        *(
            f'link add {name} {near} type veth peer {name} {far}'
            for name in (VTEP, CARD)
        )
    )
    for host in made:
        host.wire()
    return made


def start_agents(its, reach='all', prepare=None):
    for host in its:
        host.start_agent(reach, None if host.index else prepare)
    if reach == 'all':
        await_all(its)


def await_all(its):
    for host in its:
        for guest in host.guests:
            host.await_standing(guest)


def set_mtu(namespace, device, mtu):
    with inside(namespace):
        links.change(links.index_of(device), mtu=mtu)
