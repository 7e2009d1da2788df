# SPDX-License-Identifier: Apache-2.0
"""A scenario file, planned for one test bed.

It crosses into the lab VM, so this module imports no library.
"""

import dataclasses

STOCK_FIREWALL = 'iptables_hybrid'
INDEXED_FIREWALL = 'iptables_hybrid_indexed'
#: As a link: no guests, so that the hosts themselves talk.
HOST_TO_HOST = 'host-to-host'

#: Shaker's stock Heat templates, and the topologies that they stand for.
TOPOLOGIES = {
    'l2.hot': 'l2',
    'l2_qos.hot': 'qos',
    'l3_east_west.hot': 'east-west',
    'l3_north_south.hot': 'north-south',
}
#: The egress limit of l2_qos.hot, and its burst in kbit.
QOS_KBIT_S = 10_000


@dataclasses.dataclass(frozen=True)
class Neighbours:
    """Other guests on each host."""

    count: int = 0
    network: str = 'other'  # or 'same' as the testers', or each its 'own'
    busy: bool = False
    rules: int = 0


@dataclasses.dataclass(frozen=True)
class Case:
    """One row of the matrix."""

    name: str = ''
    link: str = 'veth'
    firewall: str = STOCK_FIREWALL
    segmentation: str = 'vlan'
    underlay: str = 'ovs'
    mtu: int = 1500
    offloads: bool = True
    neighbours: Neighbours = Neighbours()
    rules: int = 0
    #: The cases over which its ratios are given. SLAs see the first.
    baselines: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Flow:
    """One run of one tool. ``stat`` is the name that SLAs know it by."""

    kind: str  # 'tcp', 'udp', 'ping' or 'shell'
    stat: str
    arguments: tuple[str, ...] = ()

    @property
    def has_retransmits(self) -> bool:
        return self.stat == 'bandwidth' and '--reverse' not in self.arguments

    @property
    def stats(self) -> tuple[str, ...]:
        """The names of the figures that it gives."""
        names = [self.stat]
        if self.kind in ('tcp', 'udp'):
            names += [f'{self.stat}_received']
        if self.kind == 'udp':
            names += ['loss', 'jitter']
        if self.kind == 'ping':
            names += ['ping_loss']
        return (*names, *['retransmits'] * self.has_retransmits)


@dataclasses.dataclass(frozen=True)
class Test:
    """Flows that each pair runs at once."""

    title: str
    executor: str
    flows: tuple[Flow, ...]
    seconds: int
    interval_s: float = 1
    host: str | None = None
    slas: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Placement:
    """The hosts of a pair's client and server. An agent alone has one."""

    client: str
    server: str | None


@dataclasses.dataclass(frozen=True)
class Study:
    title: str
    description: str
    #: None if there is no deployment, so that this machine is the agent.
    topology: str | None
    placements: tuple[Placement, ...]
    #: The numbers of pairs that run at once.
    levels: tuple[int, ...]
    tests: tuple[Test, ...]
    cases: tuple[Case, ...]
    rounds: int
    notes: tuple[str, ...] = ()

    @property
    def hosts(self) -> list[str]:
        names = (h for s in self.placements for h in (s.client, s.server) if h)
        return list(dict.fromkeys(names))

    @property
    def measurements(self) -> int:
        cells = len(self.cases) * len(self.tests) * len(self.levels)
        return cells * self.rounds
