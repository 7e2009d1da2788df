# SPDX-License-Identifier: Apache-2.0
"""What two hostile ports of 200 can do to the others' packet rate."""

import argparse
from collections.abc import Iterator
import functools
import ipaddress

from benchmarks.harness import figures
from benchmarks.harness import guests
from benchmarks.harness import labs
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import isolation

LAB = labs.INSTRUCTION_CLOCK
FABRIC = 'stock+0'
PORT_COUNT = 200
ROUNDS = 3
MIN_RATIO = 0.85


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


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    port_count, count = (10, 1) if args.quick else (PORT_COUNT, ROUNDS)
    built = cases.build(fabrics.named(FABRIC))
    [pair] = built.pairs[fabrics.VM_TO_VM]
    rules = guests.RULES
    testers = [
        firewall.Port(vm.port_id, 'net', vm.mac, vm.addresses, rules)
        for vm in (pair.client, pair.server)
    ]
    others = firewall.neighbours(port_count - 4, rules, besides=testers)

    def rates(driver: str, ports: list[firewall.Port]) -> list[float]:
        secure = functools.partial(firewall.secure, driver, ports)
        isolation.furnish(*built.namespaces, FABRIC, secure, has_firewall=True)
        return [
            guests.packet_rate(cases.TestBed({FABRIC: built}), FABRIC)
            for _ in range(count)
        ]

    empty = [
        figures.median(f'Empty, {name}', rates(name, testers), 'packets/s')
        for name in (firewall.STOCK, firewall.INDEXED)
    ]
    yield from empty
    faster = max(each.value for each in empty)
    for name, held in attacks(pair.client.address, pair.address).items():
        # Of ports that share an address, the lowest id is tried first.
        hostile = [
            firewall.Port(f'{n:<011}', 'theirs', 'fa:16:3e:00:01:00', a, rules)
            for n, a in enumerate(held)
        ]
        found = rates(firewall.INDEXED, [*testers, *others, *hostile])
        yield figures.median(
            f'{name.capitalize()}, over the faster empty host',
            [rate / faster for rate in found],
            'times',
            figures.at_least(MIN_RATIO),
        )
