# SPDX-License-Identifier: Apache-2.0
"""Builds a fabric as a small cloud, with guests for each of some paths.

Its hosts have the agent's flows, and both have the fabric's firewall.
"""

from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
import functools
import json
import uuid

from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import floor
from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.lab.network import topologies
from os_vif_internalport.bench.lab.network import underlay
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import senders

#: The most of a long connection that the bypass may leave to Open vSwitch.
MAX_SWITCHED = 0.1

_NEAR, _FAR = 'compute1', 'compute2'
#: For each IP version: the clients' network, that beyond the router, and one
#: that is a VLAN on the wire.
_NETWORKS = {
    False: (
        layout.Network(1),
        layout.Network(2, '198.51.100.'),
        layout.Network(3),
    ),
    True: tuple(layout.Network(n, f'2001:db8:{n}::') for n in (4, 5, 6)),
}
#: The client's network, the server's, and the server's host.
_ENDS = {
    fabrics.VM_TO_VM: (0, 0, _NEAR),
    fabrics.ROUTED_TO_VM: (0, 1, _NEAR),
    fabrics.VLAN_TO_VM: (2, 2, _FAR),
    fabrics.VXLAN_TO_VM: (0, 0, _FAR),
}
#: The floor has no router and no tunnel.
_ON_THE_FLOOR = {
    fabrics.ROUTED_TO_VM: fabrics.VM_TO_VM,
    fabrics.VXLAN_TO_VM: fabrics.VLAN_TO_VM,
}


@dataclasses.dataclass(frozen=True)
class End:
    vm: guest.Guest
    #: Its host's namespace.
    host: str
    #: The MAC to which it sends what is for the other end.
    next_hop: str

    def packets(self) -> tuple[int, int]:
        """Count the packets of its tap, and of its port of br-int."""
        listed = programs.run('ip', '-n', self.host, '-s', '-json', 'link')
        counts = {
            link['ifname']: sum(
                link['stats64'][side]['packets'] for side in ('rx', 'tx')
            )
            for link in json.loads(listed)
        }
        return counts[self.vm.tap], counts[f'qvb{self.vm.tap[3:]}']


@dataclasses.dataclass(frozen=True)
class Cloud(cases.Built):
    #: Each path's client and server.
    guests: Mapping[str, tuple[End, End]]
    #: The same, of those that are bare taps.
    taps: Mapping[str, tuple[End, End]]


class _Layout(layout.Layout):
    """Paths share their guests where they can, as a plug takes seconds."""

    def __init__(self, fabric: fabrics.Fabric, paths: Sequence[str]) -> None:
        servers = (_ENDS[p.removesuffix(fabrics.IPV6)][2] for p in paths)
        case = study.Case(
            name=fabric.name,
            link=fabric.link or '',
            firewall=fabric.firewall or '',
            has_bypass=fabric.has_bypass,
            segmentation='vxlan',
            underlay=underlay.BARE,
            mtu=compute_host.MTU_BYTES + layout.OVERHEAD_BYTES['vxlan'],
        )
        hosts = list(dict.fromkeys([_NEAR, *servers]))
        super().__init__(case, hosts, uuid.uuid4().hex[-12:])
        self.mtu = compute_host.MTU_BYTES
        self.absent_neighbours = fabric.neighbours
        self.providers = [networks[2] for networks in _NETWORKS.values()]
        self._placed: dict[object, layout.Port] = {}

    def place(self, path: str, *, is_tap: bool) -> layout.Pair:
        networks = _NETWORKS[path.endswith(fabrics.IPV6)]
        path = path.removesuffix(fabrics.IPV6)
        if self.case.name == fabrics.FLOOR:
            path = _ON_THE_FLOOR.get(path, path)
        near, far, host = _ENDS[path]
        # Midway among the neighbours' ids, by which rules are ordered.
        client = self._shared(_NEAR, networks[near], 0x78, is_tap)
        server = self._shared(host, networks[far], 0x87, is_tap)
        legs = tuple((each, each.gateway) for each in networks[:2])
        if near != far and layout.Router(_NEAR, legs) not in self.routers:
            self.routers.append(layout.Router(_NEAR, legs))
        pair = layout.Pair(client, server, server.address)
        if pair not in self.pairs:
            self.pairs.append(pair)
        return pair

    def _shared(
        self, host: str, network: layout.Network, first_byte: int, is_tap: bool
    ) -> layout.Port:
        key = host, network, first_byte, is_tap
        if key not in self._placed:
            port = self._port(host, network, 0, first_byte)
            self._placed[key] = dataclasses.replace(port, is_tap=is_tap)
        return self._placed[key]


def count_guests(fabric: fabrics.Fabric, paths: Sequence[str]) -> int:
    wanted = _Layout(fabric, paths)
    for path in paths:
        wanted.place(path, is_tap=False)
    return len(wanted.testers)


def build(
    fabric: fabrics.Fabric,
    paths: Sequence[str],
    kind: type[guest.Guest] = guest.Guest,
    tap_paths: Sequence[str] = (),
) -> Cloud:
    """Build a cloud that lasts as long as the lab, and check its guests."""
    wanted = _Layout(fabric, [*paths, *tap_paths])
    of_guests = {path: wanted.place(path, is_tap=False) for path in paths}
    of_taps = {path: wanted.place(path, is_tap=True) for path in tap_paths}
    wire = _wire_floor if fabric.name == fabrics.FLOOR else topologies.wire
    built = wire(wanted, kind)
    guests, taps = (
        {path: _ends(wanted, pair, kind) for path, pair in pairs.items()}
        for pairs in (of_guests, of_taps)
    )
    pairs = {
        path: [endpoint.Pair(client.vm, server.vm, server.vm.address)]
        for path, (client, server) in guests.items()
    }
    with isolation.awake(built.pids):
        for path, [pair] in pairs.items():
            cases.prepare(pair, f'{fabric.name}, {path},')
    return Cloud(
        pairs, built.pids, built.offloads, built.namespaces, guests, taps
    )


@contextlib.contextmanager
def counting(ends: Sequence[End]) -> Iterator[list[float]]:
    """Fill a list with the share of each end's packets that OVS counted."""
    shares: list[float] = []
    before = [end.packets() for end in ends]
    yield shares
    for end, (tap, port) in zip(ends, before, strict=True):
        now = end.packets()
        shares.append((now[1] - port) / (now[0] - tap))


def require_bypass(cloud: Cloud, name: str) -> None:
    """Make sure that a long connection skips Open vSwitch, on each path."""
    method = model.Method(rounds=1, seconds=1, seed=0)
    plan = fabrics.plan([name], [*cloud.guests], ['tcp-rr'], method)
    bed = cases.TestBed({name: cloud})
    for case, test, _ in plan.steps:
        with (
            bed.use(case, test) as pairs,
            counting(cloud.guests[test.path]) as shares,
        ):
            senders.send(test, pairs)
        if max(shares) > MAX_SWITCHED:
            raise errors.LabError(
                f'{name}, {test.path}, sends {max(shares):.0%} of its packets '
                'through Open vSwitch'
            )


def _ends(
    wanted: _Layout, pair: layout.Pair, kind: type[guest.Guest]
) -> tuple[End, End]:
    def end(own: layout.Port, other: layout.Port) -> End:
        is_routed = own.network != other.network
        return End(
            topologies.guest_of(kind, own, wanted),
            wanted.namespace(own.host),
            own.network.mac(own.network.gateway) if is_routed else other.mac,
        )

    assert pair.server
    return end(pair.client, pair.server), end(pair.server, pair.client)


def _wire_floor(wanted: _Layout, kind: type[guest.Guest]) -> cases.Built:
    """Join each pair's taps, through a cable of its own if it needs one."""
    names = [wanted.namespace(host) for host in wanted.hosts]
    programs.ip(*(f'netns add {name}' for name in names))
    guests: dict[str, list[guest.Guest]] = {name: [] for name in names}
    joints: dict[str, list[tuple[str, str]]] = {name: [] for name in names}
    for number, pair in enumerate(wanted.pairs):
        client, server = ends = _ends(wanted, pair, kind)
        for end in ends:
            guests[end.host].append(end.vm)
        if client.host == server.host:
            joints[client.host].append((client.vm.tap, server.vm.tap))
            continue
        card = f'{compute_host.NIC}{number}'
        underlay.lay_cable(names, wanted.case.mtu, card)
        for end in ends:
            joints[end.host].append((end.vm.tap, card))
    pids = [
        isolation.furnish(
            name,
            fabrics.FLOOR,
            functools.partial(_join, name, guests[name], joints[name]),
            has_firewall=False,
        )
        for name in names
    ]
    return cases.Built({}, sum(pids, ()), (), tuple(names))


def _join(
    name: str, guests: Sequence[guest.Guest], joints: Sequence[tuple[str, str]]
) -> tuple[int, ...]:
    host = compute_host.ComputeHost(name, guests)
    for devices in joints:
        programs.ip(*(f'link set {device} up' for device in devices))
        floor.join(*devices)
    return host.pids
