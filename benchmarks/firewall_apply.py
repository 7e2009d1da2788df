# SPDX-License-Identifier: Apache-2.0
"""What the index costs Neutron's agent, beside the stock driver.

    python -m os_vif_internalport.bench.lab --datapath userspace -- \\
        python -m benchmarks.firewall_apply

Exits 1 if one more port, or the process, costs over 1.2 times stock's, or if
indexing and proving grow faster than n log n.
"""

from concurrent import futures
import math
import multiprocessing
import os
import random
import statistics
import sys
import time
import timeit

import psutil
from pyroute2 import netns

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics as ratios
from os_vif_internalport.neutron import proof
from os_vif_internalport.neutron import rules
from os_vif_internalport.neutron import table
from tests.unit.neutron import model as flat_rules

PORT_COUNT = 200
ROUNDS = 16
MAX_RATIO = 1.2
RULES = [*firewall.ALLOW_EGRESS] + [
    firewall.Rule('ingress', protocol=protocol, remote_cidr='192.0.2.0/24')
    for protocol in ('icmp', 'tcp', 'udp')
]
PORTS = firewall.neighbours(PORT_COUNT + ROUNDS, RULES)
TIME = model.Measure('time', 's', higher_is_better=False)

hosts = []


def fill(driver_name: str) -> None:
    netns.setns(driver_name)
    hosts.append(firewall.Firewall(driver_name))
    hosts[0].apply(PORTS[:PORT_COUNT])


def add_port(number: int) -> float:
    """Return the CPU time, with that of iptables."""
    start = sum(os.times()[:4])
    hosts[0].apply([PORTS[-number]])
    return sum(os.times()[:4]) - start


def state() -> tuple[float, int]:
    saved = programs.run('iptables-save')
    return psutil.Process().memory_info().rss / 1e6, saved.count(': indexed')


def compare_with_stock() -> bool:
    fork = multiprocessing.get_context('fork')
    names = [firewall.INDEXED, firewall.STOCK]
    agents = {
        n: futures.ProcessPoolExecutor(1, fork, fill, (n,)) for n in names
    }
    for agent in agents.values():
        agent.submit(state).result()
    samples = {name: [] for name in names}
    order = random.Random(1)
    for number in range(1, ROUNDS + 1):
        for name in order.sample(names, 2):
            time_s = agents[name].submit(add_port, number).result()
            samples[name].append(model.Sample(number, time_s))
    ratio = ratios.ratio(
        *(
            model.Series(model.Cell(n, '', TIME), tuple(samples[n]))
            for n in names
        )
    )
    (ours_mb, indexed), (stock_mb, _) = (
        agents[name].submit(state).result() for name in names
    )
    if indexed != len(table.GROWING):
        sys.exit('The rules were not indexed')
    stock_s = statistics.median(each.value for each in samples[firewall.STOCK])
    print(
        f'Port {PORT_COUNT + 1}: {ratio.value:.2f} ({ratio.low:.2f} '
        f"to {ratio.high:.2f}) of stock's {stock_s:.2f} s\n"
        f"Memory: {ours_mb / stock_mb:.2f} of stock's {stock_mb:.0f} MB"
    )
    return max(ratio.value, ours_mb / stock_mb) <= MAX_RATIO


def index_s(port_count: int) -> float:
    chance = random.Random(port_count)
    stems = flat_rules.stems(chance, port_count)
    addresses = flat_rules.addresses(chance, stems, subnets=port_count // 50)
    flat = {name: flat_rules.flat(name, stems) for name in table.GROWING}

    def index() -> None:
        rules._parse.cache_clear()
        proof._read.cache_clear()
        for name, lines in flat.items():
            table.indexed(lines, name, flat_rules.WRAP, addresses)

    # Equally long runs meet equally much of the machine's other work.
    number = 2000 // port_count
    return (
        timeit.timeit(index, timer=time.process_time, number=number) / number
    )


def check_growth() -> bool:
    few, many = 200, 2000
    rounds = [(index_s(few), index_s(many)) for _ in range(7)]
    few_s, many_s = map(statistics.median, zip(*rounds, strict=True))
    allowed = many * math.log(many) / (few * math.log(few))
    print(
        f'Index and proof, for one IP version: {few_s:.3f} s for {few} ports, '
        f'{many_s:.3f} s for {many}: {many_s / few_s:.1f} times, and n log n '
        f'is {allowed:.1f}'
    )
    return many_s / few_s <= allowed


if __name__ == '__main__':
    sys.exit(not all([compare_with_stock(), check_growth()]))
