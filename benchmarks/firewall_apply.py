# SPDX-License-Identifier: Apache-2.0
"""What the index costs Neutron's agent, beside the stock driver."""

import argparse
from collections.abc import Iterator
import os
import random
import time
import timeit

import psutil
from pyroute2 import netns

from benchmarks.harness import figures
from benchmarks.harness import guests
from benchmarks.harness import labs
from benchmarks.harness import rounds
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.iptables.driver import proof
from os_vif_internalport.iptables.driver import rules
from os_vif_internalport.iptables.driver import table
from tests.unit.iptables import model as flat_rules

LAB = labs.USERSPACE
PORT_COUNT = 200
ROUNDS = 16
MAX_TIME_RATIO = 1.55
MAX_MEMORY_RATIO = 1.2
#: Of the time for ten times the ports. It is 14.3 for n log n.
MAX_GROWTH = 17
PORTS = firewall.neighbours(PORT_COUNT + ROUNDS, guests.RULES)

hosts = []


def fill(driver_name: str, port_count: int) -> None:
    netns.setns(driver_name)
    hosts.append(firewall.Firewall(driver_name))
    hosts[0].apply(PORTS[:port_count])


def add_port(number: int) -> float:
    """Return the CPU time, with that of iptables."""
    start = sum(os.times()[:4])
    hosts[0].apply([PORTS[-number]])
    return sum(os.times()[:4]) - start


def state() -> tuple[float, int]:
    saved = programs.run('iptables-save')
    return psutil.Process().memory_info().rss / 1e6, saved.count(': indexed')


def compare_with_stock(
    port_count: int, count: int
) -> Iterator[figures.Figure]:
    agents = {
        name: rounds.Worker(fill, name, port_count)
        for name in (firewall.INDEXED, firewall.STOCK)
    }
    for agent in agents.values():
        agent.call(state)
    ours, stock = rounds.paired(
        agents, lambda name, n: agents[name].call(add_port, n), count
    ).values()
    (ours_mb, indexed), (stock_mb, _) = (
        agent.call(state) for agent in agents.values()
    )
    if indexed != len(table.GROWING):
        raise figures.CannotMeasureError('the rules were not indexed')
    name = f'Port {port_count + 1}'
    yield figures.median(f'{name}, stock', stock, 's')
    yield rounds.ratio(
        f'{name}, over stock', ours, stock, figures.at_most(MAX_TIME_RATIO)
    )
    yield figures.Figure('Memory, stock', stock_mb, 'MB')
    yield figures.Figure(
        'Memory, over stock',
        ours_mb / stock_mb,
        bound=figures.at_most(MAX_MEMORY_RATIO),
    )


def index_s(port_count: int) -> float:
    chance = random.Random(port_count)
    short_ids = flat_rules.short_ids(chance, port_count)
    addresses = flat_rules.addresses(
        chance, short_ids, subnets=port_count // 50
    )
    flat = {name: flat_rules.flat(name, short_ids) for name in table.GROWING}

    def index() -> None:
        rules.parse.cache_clear()
        proof._read.cache_clear()
        for name, lines in flat.items():
            table.indexed(lines, name, flat_rules.WRAP, addresses)

    # Equally long runs meet equally much of the machine's other work.
    number = 2000 // port_count
    return (
        timeit.timeit(index, timer=time.process_time, number=number) / number
    )


def growth(count: int) -> Iterator[figures.Figure]:
    taken = [(index_s(200), index_s(2000)) for _ in range(count)]
    few_s, many_s = zip(*taken, strict=True)
    name = 'Index and proof for one IP version'
    yield (few := figures.median(f'{name}, 200 ports', few_s, 's'))
    yield (many := figures.median(f'{name}, 2000 ports', many_s, 's'))
    yield figures.Figure(
        '2000 ports over 200',
        many.value / few.value,
        bound=figures.at_most(MAX_GROWTH),
    )


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    size = (50, 2) if args.quick else (PORT_COUNT, ROUNDS)
    yield from compare_with_stock(*size)
    yield from growth(1 if args.quick else 7)
