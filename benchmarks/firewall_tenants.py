# SPDX-License-Identifier: Apache-2.0
"""What two hostile ports of 200 can do to the others' packet rate.

    python -m os_vif_internalport.bench.lab --clock instruction -- \\
        python -m benchmarks.firewall_tenants

Exits 1 if two guests keep under 0.85 of the rate that they have on an empty
host, with either driver.
"""

import functools
import ipaddress
import statistics
import sys

from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import senders

FABRIC = 'stock+0'
PORT_COUNT = 200
ROUNDS = 3
SECONDS = 1
MIN_RATIO = 0.85
RULES = [*firewall.ALLOW_EGRESS] + [
    firewall.Rule('ingress', protocol=protocol, remote_cidr='192.0.2.0/24')
    for protocol in ('icmp', 'tcp', 'udp')
]


def off_the_path(address: str, *bits: int) -> list[str]:
    """Each of these leaves the address's path in the tree at that bit."""
    number = int(ipaddress.ip_address(address))
    return [str(ipaddress.ip_address(number ^ 1 << bit)) for bit in bits]


def attacks(one: str, other: str) -> dict[str, list[list[str]]]:
    """Return what the two ports hold, against guests of these addresses."""
    return {
        'ordinary': [['192.0.2.1'], ['192.0.2.2']],
        'nested ranges': [
            off_the_path(one, 31, 27, 24, 21),
            off_the_path(one, 18, 15, 12, 9),
        ],
        'both guests': [[one, other], [one, other]],
        'both guests and nested': [
            [one, other, *off_the_path(one, 31, 24)],
            [one, other, *off_the_path(one, 18, 12)],
        ],
    }


def packet_rate(built: cases.Built) -> float:
    method = model.Method(rounds=1, seconds=SECONDS, seed=0)
    plan = fabrics.plan([FABRIC], [fabrics.VM_TO_VM], ['udp'], method)
    [(case, test, _)] = plan.steps
    with cases.TestBed({FABRIC: built}).use(case, test) as pairs:
        [figures] = senders.send(test, pairs)
    return figures[test.flows[0].stat].value


def compare(built: cases.Built) -> bool:
    [pair] = built.pairs[fabrics.VM_TO_VM]
    guests = [
        firewall.Port(vm.port_id, 'net', vm.mac, vm.addresses, RULES)
        for vm in (pair.client, pair.server)
    ]
    others = firewall.neighbours(PORT_COUNT - 4, RULES, besides=guests)

    def rate(driver: str, ports: list[firewall.Port]) -> list[float]:
        secure = functools.partial(firewall.secure, driver, ports)
        isolation.furnish(*built.namespaces, FABRIC, secure, has_firewall=True)
        return [packet_rate(built) for _ in range(ROUNDS)]

    stock = statistics.median(rate(firewall.STOCK, guests))
    empty = statistics.median(rate(firewall.INDEXED, guests))
    print(f'An empty host: {empty:.0f} packets/s, and with stock {stock:.0f}')
    is_met = True
    empty = max(empty, stock)
    for name, held in attacks(pair.client.address, pair.address).items():
        # Of ports that share an address, the lowest id is tried first.
        hostile = [
            firewall.Port(f'{n:<011}', 'theirs', 'fa:16:3e:00:01:00', a, RULES)
            for n, a in enumerate(held)
        ]
        rates = rate(firewall.INDEXED, [*guests, *others, *hostile])
        middle = statistics.median(rates)
        print(
            f'{name}: {middle / empty:.3f} ({min(rates) / empty:.3f} to '
            f'{max(rates) / empty:.3f}) of the faster',
            flush=True,
        )
        is_met &= middle / empty >= MIN_RATIO
    return is_met


if __name__ == '__main__':
    sys.exit(not compare(cases.build(fabrics.named(FABRIC))))
