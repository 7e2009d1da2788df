# SPDX-License-Identifier: Apache-2.0
"""What one more port or member costs the agent, with bpf_hybrid and stock.

    python -m os_vif_internalport.bench.lab --datapath userspace -- \\
        python -m benchmarks.bpf_apply

Exits 1 if a port takes over a tenth of stock's time beside 200 ports, or
beside 1000 over twice its own time beside 200. So it does if a port beside
1000, or a member of a group of 50,000 that those name, takes over 50 ms. The
BPF driver has a real privsep daemon.
"""

from concurrent import futures
import ipaddress
import multiprocessing
import random
import statistics
import sys
import time

from pyroute2 import netns

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics as ratios

BPF = 'bpf_hybrid'
STOCK, FEW, MANY = (firewall.STOCK, 200), (BPF, 200), (BPF, 1000)
ROUNDS = 10
MEMBERS, MOST_S = 50_000, 0.05
RULES = [*firewall.ALLOW_EGRESS] + [
    firewall.Rule('ingress', protocol=protocol, remote_cidr='192.0.2.0/24')
    for protocol in ('icmp', 'tcp', 'udp')
]
PORTS = firewall.neighbours(MANY[1] + ROUNDS, RULES)
TIME = model.Measure('time', 's', higher_is_better=False)

hosts = []


def plug(ports: list[firewall.Port]) -> None:
    for stem in (port.port_id[:11] for port in ports):
        programs.ip(
            f'link add qbr{stem} up type bridge mcast_snooping 0',
            f'link add qvb{stem} up master qbr{stem} type veth peer o{stem}',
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
    return time.monotonic() - start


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
    return time.monotonic() - start


def main() -> bool:
    fork = multiprocessing.get_context('fork')
    cases = [STOCK, FEW, MANY]
    agents = {c: futures.ProcessPoolExecutor(1, fork, fill, c) for c in cases}
    for agent in agents.values():
        agent.submit(int).result()
    samples = {case: [] for case in cases}
    order = random.Random(1)
    for number in range(1, ROUNDS + 1):
        for case in order.sample(cases, len(cases)):
            time_s = agents[case].submit(add_port, number).result()
            samples[case].append(model.Sample(number, time_s))
    series = {
        case: model.Series(model.Cell(str(case), '', TIME), tuple(found))
        for case, found in samples.items()
    }
    for (name, count), found in samples.items():
        median_s = statistics.median(each.value for each in found)
        print(f'{name}, beside {count} ports: {1000 * median_s:.0f} ms')
    _, *times_s = (
        agents[MANY].submit(set_members, MEMBERS + more).result()
        for more in range(ROUNDS + 1)
    )
    member_s = statistics.median(times_s)
    print(f'One more member beside {MEMBERS}: {1000 * member_s:.0f} ms')
    port_s = statistics.median(each.value for each in samples[MANY])
    is_met = max(port_s, member_s) <= MOST_S
    for case, baseline, most in ((FEW, STOCK, 0.1), (MANY, FEW, 2)):
        ratio = ratios.ratio(series[case], series[baseline])
        print(
            f'{case} over {baseline}: {ratio.value:.3f} ({ratio.low:.3f} to '
            f'{ratio.high:.3f}), and at most {most} is wanted'
        )
        is_met = is_met and ratio.value <= most
    return is_met


if __name__ == '__main__':
    sys.exit(not main())
