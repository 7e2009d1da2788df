# SPDX-License-Identifier: Apache-2.0
"""The plan of a run: what is measured, in which cases, and how often."""

import dataclasses
import functools
import itertools
from typing import NamedTuple

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import flows

STOCK_FIREWALL = 'iptables_hybrid'
INDEXED_FIREWALL = 'iptables_hybrid_indexed'
BPF_FIREWALL = 'bpf_hybrid'
NATIVE_FIREWALL = 'openvswitch'
#: Each driver, and what it adds to the name of a case.
FIREWALLS = {
    STOCK_FIREWALL: '',
    INDEXED_FIREWALL: '+indexed',
    BPF_FIREWALL: '+bpf',
    NATIVE_FIREWALL: '+native',
}
#: As a link: no Linux bridge, so that the tap is a port of br-int.
DIRECT = 'direct'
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
    """One of the rivals: a row of a matrix, or a fabric."""

    name: str = ''
    link: str = 'veth'
    firewall: str = STOCK_FIREWALL
    has_bypass: bool = False
    segmentation: str = 'vlan'
    underlay: str = 'ovs'
    mtu: int = 1500
    offloads: bool = True
    neighbours: Neighbours = Neighbours()
    rules: int = 0
    ip_version: int = 4
    #: The cases over which its ratios are given. SLAs see the first.
    baselines: tuple[str, ...] = ()
    #: What the result says about it.
    settings: tuple[model.Setting, ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Test(flows.Load):
    title: str
    #: Which of a test bed's pairs it takes, where that has several kinds.
    path: str = ''
    #: The cases in which it does not run.
    skips: tuple[str, ...] = ()
    executor: str = ''
    slas: tuple[str, ...] = ()


class Step(NamedTuple):
    """What is measured once a round, with ``level`` pairs at once."""

    case: Case
    test: Test
    level: int

    def cell(self, measure: model.Measure) -> model.Cell:
        return model.Cell(self.case.name, self.test.title, measure, self.level)

    def __str__(self) -> str:
        at_once = f', {self.level} at once' * (self.level > 1)
        return f'{self.case.name}, {self.test.title}{at_once}'


@dataclasses.dataclass(frozen=True)
class Placement:
    """The hosts of a pair's client and server. An agent alone has one."""

    client: str
    server: str | None


@dataclasses.dataclass(frozen=True)
class Study:
    title: str
    tests: tuple[Test, ...]
    cases: tuple[Case, ...]
    rounds: int
    seed: int
    command: str = 'run'
    description: str = ''
    #: None if there is no deployment, so that this machine is the agent.
    topology: str | None = None
    placements: tuple[Placement, ...] = ()
    #: The numbers of pairs that run at once.
    levels: tuple[int, ...] = (1,)
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def steps(self) -> list[Step]:
        every = itertools.product(self.tests, self.levels, self.cases)
        return [Step(c, t, n) for t, n, c in every if c.name not in t.skips]

    @property
    def hosts(self) -> list[str]:
        names = (h for s in self.placements for h in (s.client, s.server) if h)
        return list(dict.fromkeys(names))

    @property
    def measurements(self) -> int:
        return len(self.steps) * self.rounds
