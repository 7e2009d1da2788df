# SPDX-License-Identifier: Apache-2.0
"""The networks, routers and ports of a study's case, before any is made."""

from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses
import ipaddress
import itertools
import random

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed

#: Each case has a switch on each host, all in the lab VM's memory.
MAX_CASES = 64
MAX_VMS = 8
#: Each has a table of 4.75 MiB there.
MAX_BPF_PORTS = 300
AXES = (
    *('link', 'firewall', 'segmentation', 'underlay', 'mtu', 'offloads'),
    *('neighbours', 'rules', 'ip_version'),
)

OVERHEAD_BYTES = {'vlan': 0, 'gre': 42, 'vxlan': 50}
# Host numbers for guests: all but the router's, from the middle outwards.
_NUMBERS = sorted(range(2, 255), key=lambda number: abs(number - 128))
_FIRST_FLOATING_IP = 10


@dataclasses.dataclass(frozen=True)
class Network:
    #: Its local VLAN. Networks are apart, so many share one prefix.
    number: int
    prefix: str = '192.0.2.'

    def address(self, number: int) -> str:
        return f'{self.prefix}{number}'

    @property
    def gateway(self) -> str:
        return self.address(1)

    @property
    def is_ipv6(self) -> bool:
        return ':' in self.prefix

    def mac(self, address: str) -> str:
        """Return that of a router's port, which has this address."""
        last = int(ipaddress.ip_address(address)) & 0xFF
        return f'fa:16:3f:{self.number.to_bytes(2).hex(":")}:{last:02x}'

    def cidr(self, address: str) -> str:
        return f'{address}/{64 if self.is_ipv6 else 24}'


# For each IP version, the clients' network and that beyond a router.
_NETWORKS = {
    4: (Network(1), Network(2, '198.51.100.')),
    6: (Network(1, '2001:db8:1::'), Network(2, '2001:db8:2::')),
}
_EXTERNAL = Network(3, '203.0.113.')


@dataclasses.dataclass(frozen=True)
class Port:
    id: str
    mac: str
    host: str
    network: Network
    address: str
    #: Security-group rules beyond those that let the traffic in.
    rules: int
    #: It is a bare tap, and answers nothing.
    is_tap: bool = False


@dataclasses.dataclass(frozen=True)
class Router:
    host: str
    #: Its address on each network. With NAT, the last is the external one.
    legs: tuple[tuple[Network, str], ...]
    has_nat: bool = False
    #: Each floating address, with its fixed one.
    floating_ips: tuple[tuple[str, str], ...] = ()


@dataclasses.dataclass(frozen=True)
class Pair:
    client: Port
    server: Port | None
    address: str


class Layout:
    """Every case gets the same ids and addresses, but for ``unique``."""

    def __init__(self, case: study.Case, hosts: Sequence[str], unique: str):
        self.case, self.hosts, self.unique = case, hosts, unique
        is_alone = len(self.hosts) == 1
        overhead = 0 if is_alone else OVERHEAD_BYTES[case.segmentation]
        self.mtu = case.mtu - overhead
        self.is_limited = False
        self.pairs: list[Pair] = []
        self.neighbours: list[Port] = []
        #: On each host. They have rules, and no devices.
        self.absent_neighbours = 0
        self.routers: list[Router] = []
        #: Networks that are VLANs, whatever the case's segmentation.
        self.providers: list[Network] = []
        self._serials = itertools.count(1)
        self._free: dict[Network, Iterator[int]] = {}

    @property
    def testers(self) -> list[Port]:
        ends = (port for p in self.pairs for port in (p.client, p.server))
        return list(dict.fromkeys(filter(None, ends)))

    def namespace(self, host: str) -> str:
        return f'{host}-{self.unique}'

    def network_type(self, network: Network) -> str:
        is_vlan = len(self.hosts) == 1 or network in self.providers
        return 'vlan' if is_vlan else self.case.segmentation

    def _port(
        self, host: str, network: Network, rules: int, first_byte: int
    ) -> Port:
        number = next(self._free.setdefault(network, iter(_NUMBERS)), None)
        if number is None:
            raise ValueError(
                f'a network of the lab holds {len(_NUMBERS)} guests at most'
            )
        serial = next(self._serials)
        return Port(
            id=f'{first_byte:02x}{serial:06x}-0000-4000-8000-{self.unique}',
            mac=f'fa:16:3e:{serial.to_bytes(3).hex(":")}',
            host=host,
            network=network,
            address=network.address(number),
            rules=rules,
        )


class StudyLayout(Layout):
    """One of Shaker's topologies."""

    def __init__(self, plan: study.Study, case: study.Case, unique: str):
        super().__init__(case, plan.hosts, unique)
        self.is_limited = plan.topology == 'qos'
        self._chance = random.Random(0)
        self._first, self._second = _NETWORKS[case.ip_version]
        self._vlans = itertools.count(_EXTERNAL.number + 1)
        if case.link != study.HOST_TO_HOST:
            self._place_testers(plan)
            for host in self.hosts:
                self._place_neighbours(host)

    def _place_testers(self, plan: study.Study) -> None:
        is_routed = plan.topology in ('east-west', 'north-south')
        floating_ips = []
        for index, placement in enumerate(plan.placements):
            # Midway among the neighbours' ids, by which rules are ordered.
            client = self._port(
                placement.client, self._first, self.case.rules, 0x78
            )
            if not placement.server:
                self.pairs.append(Pair(client, None, ''))
                continue
            network = self._second if is_routed else self._first
            server = self._port(
                placement.server, network, self.case.rules, 0x87
            )
            address = server.address
            if plan.topology == 'north-south':
                address = _EXTERNAL.address(_FIRST_FLOATING_IP + index)
                floating_ips.append((address, server.address))
            self.pairs.append(Pair(client, server, address))

        host = self.hosts[0]
        first, second = (
            (each, each.gateway) for each in (self._first, self._second)
        )
        if plan.topology == 'north-south':
            near, far = ((_EXTERNAL, _EXTERNAL.address(n)) for n in (1, 2))
            self.routers += [
                Router(host, (first, near), True),
                Router(host, (second, far), True, tuple(floating_ips)),
            ]
        else:
            self.routers += [Router(host, (first, second)[: 1 + is_routed])]

    def _place_neighbours(self, host: str) -> None:
        others = self.case.neighbours
        network = next(p.network for p in self.testers if p.host == host)
        for index in range(others.count):
            if others.network == 'own' or (
                others.network == 'other' and not index
            ):
                network = Network(next(self._vlans), self._first.prefix)
                self.routers += [Router(host, ((network, network.gateway),))]
            first = self._chance.randrange(256)
            self.neighbours += [self._port(host, network, others.rules, first)]


def abilities(datapath: str, guests: str) -> testbed.Abilities:
    def objection(plan: study.Study) -> str | None:
        if len(plan.cases) > MAX_CASES:
            return f'the lab holds {MAX_CASES} cases, not {len(plan.cases)}'
        for host in filter(None, (test.host for test in plan.tests)):
            return f'the lab has no route to the host {host}'
        testers = sum(
            1 + bool(placement.server) for placement in plan.placements
        )
        if guests == 'qemu' and testers * len(plan.cases) > MAX_VMS:
            return (
                f'the lab holds {MAX_VMS} real VMs, not '
                f'{testers * len(plan.cases)}: use --guests namespace'
            )
        bpf_ports = sum(
            testers + len(plan.hosts) * case.neighbours.count
            for case in plan.cases
            if case.firewall == study.BPF_FIREWALL
        )
        if bpf_ports > MAX_BPF_PORTS:
            return (
                f'the lab holds {MAX_BPF_PORTS} ports with '
                f'{study.BPF_FIREWALL}, not {bpf_ports}'
            )
        causes = (_objection(plan, case, datapath) for case in plan.cases)
        return next(filter(None, causes), None)

    return testbed.Abilities(
        name='the lab',
        zones={'compute1': 'nova', 'compute2': 'nova'},
        axes=AXES,
        wirings=(
            ('veth', study.STOCK_FIREWALL),
            ('internal', study.INDEXED_FIREWALL),
        ),
        objection=objection,
    )


def _objection(
    plan: study.Study, case: study.Case, datapath: str
) -> str | None:
    plain = study.Case()
    if len(plan.hosts) == 1:
        for axis in ('segmentation', 'underlay', 'offloads'):
            if vars(case)[axis] != vars(plain)[axis]:
                return f'{axis} lies between two hosts, but there is one'
    if case.link == study.HOST_TO_HOST and any(
        placement.server in (None, placement.client)
        for placement in plan.placements
    ):
        return f'{case.link} needs pairs that span two hosts'
    if case.link == study.DIRECT and case.firewall != study.NATIVE_FIREWALL:
        return (
            f'{case.firewall} needs a Linux bridge, and {case.link} has none'
        )
    if case.ip_version == 6 and plan.topology == 'north-south':
        return 'north-south goes through floating IPs, which IPv6 lacks'
    if case.segmentation != 'vlan' and datapath != 'kernel':
        return f'{case.segmentation} needs the kernel datapath'
    try:
        StudyLayout(plan, case, '')
    except ValueError as error:
        return str(error)
    return None
