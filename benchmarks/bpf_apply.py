# SPDX-License-Identifier: Apache-2.0
"""What one more port or member costs the agent, with bpf_hybrid and stock.

The member joins a group of 50,000, which 1000 ports name. The BPF driver has a
real privsep daemon.
"""

import argparse
from collections.abc import Iterator
import ipaddress
import time

from pyroute2 import netns

from benchmarks.harness import figures
from benchmarks.harness import guests
from benchmarks.harness import labs
from benchmarks.harness import rounds
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs

LAB = labs.USERSPACE
BPF = 'bpf_hybrid'
FEW, MANY = 200, 1000
ROUNDS = 10
MEMBERS, MOST_MS = 50_000, 50
PORTS = firewall.neighbours(MANY + ROUNDS, guests.RULES)

hosts = []


def plug(ports: list[firewall.Port]) -> None:
    for short_id in (port.port_id[:11] for port in ports):
        programs.ip(
            f'link add qbr{short_id} up type bridge mcast_snooping 0',
            f'link add qvb{short_id} up master qbr{short_id} type veth '
            f'peer o{short_id}',
        )


def fill(driver_name: str, count: int) -> None:
    netns.setns(f'{driver_name}{count}')
    programs.run('sysctl', 'net.ipv6.conf.default.addr_gen_mode=1')
    plug(PORTS[:count] + PORTS[-ROUNDS:])
    hosts.append(firewall.Firewall(driver_name, has_daemon=driver_name == BPF))
    hosts[0].apply(PORTS[:count])


def add_port(number: int) -> float:
    start = time.monotonic()
    hosts[0].apply([PORTS[-number]])
    return 1000 * (time.monotonic() - start)


def set_members(count: int) -> float:
    """As in Neutron's agent, each port that names the group is told again."""
    driver = hosts[0].driver
    first = ipaddress.ip_address('198.18.0.0')
    members = {'IPv4': [(str(first + 2 * n), None) for n in range(count)]}
    rule = {
        'direction': 'ingress',
        'ethertype': 'IPv4',
        'remote_group_id': 'g',
    }
    ports = [
        firewall.as_device(port) | {'security_groups': ['g']} for port in PORTS
    ]
    start = time.monotonic()
    with driver.defer_apply():
        driver.update_security_group_rules('g', [rule])
        driver.update_security_group_members('g', members)
        for port in ports:
            driver.update_port_filter(port)
    return 1000 * (time.monotonic() - start)


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    few, many, count = (5, 20, 2) if args.quick else (FEW, MANY, ROUNDS)
    agents = {
        f'{name} beside {ports}': rounds.Worker(fill, name, ports)
        for name, ports in ((firewall.STOCK, few), (BPF, few), (BPF, many))
    }
    stock, usual, full = agents
    taken = rounds.paired(
        agents, lambda case, n: agents[case].call(add_port, n), count
    )
    most = figures.at_most(MOST_MS)
    for case, bound in (stock, None), (usual, None), (full, most):
        yield figures.median(f'A port, {case}', taken[case], 'ms', bound)
    _, *times_ms = (
        agents[full].call(set_members, MEMBERS + more)
        for more in range(count + 1)
    )
    yield figures.median(f'A member, beside {MEMBERS:,}', times_ms, 'ms', most)
    for case, baseline, limit in (usual, stock, 0.1), (full, usual, 2):
        yield rounds.ratio(
            f'{case} over {baseline}',
            taken[case],
            taken[baseline],
            figures.at_most(limit),
        )
