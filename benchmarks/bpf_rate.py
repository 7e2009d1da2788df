# SPDX-License-Identifier: Apache-2.0
"""The packet rate of bpf_hybrid over the index's, on this machine's kernel.

Two namespaces stand for guests, beside the rules of 200 other ports. Their qvb
devices are the two ends of one veth, so no switch is measured.
"""

import argparse
from collections.abc import Iterator
import socket
import time

from pyroute2 import netns

from benchmarks.harness import figures
from benchmarks.harness import labs
from benchmarks.harness import rounds
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bpf import hooks

LAB = labs.USERSPACE
BPF = 'bpf_hybrid'
ROUNDS, PACKETS, BURST = 20, 50_000, 100
MIN_RATIO = 1.5
OPEN, CLOSED = 5001, 5002
RULES = [
    *firewall.ALLOW_EGRESS,
    firewall.Rule('ingress', protocol='udp', port_range=(OPEN, OPEN)),
]
GUESTS = [
    firewall.Port(
        f'{n}' * 8 + '-00',
        'net',
        f'fa:16:3e:00:00:0{n}',
        [f'192.0.2.{n}'],
        RULES,
    )
    for n in (1, 2)
]

ends = []


def wire(driver_name: str) -> None:
    netns.setns(driver_name)
    one, other = (guest.port_id for guest in GUESTS)
    programs.ip(f'link add qvb{one} type veth peer qvb{other}')
    for guest in GUESTS:
        short_id, space = guest.port_id, driver_name + guest.port_id
        programs.ip(
            f'netns add {space}',
            f'link add qbr{short_id} up type bridge ageing_time 0',
            f'link set qvb{short_id} up master qbr{short_id}',
            f'link add tap{short_id} up master qbr{short_id} type veth '
            f'peer eth0 address {guest.mac} netns {space}',
        )
        netns.pushns(space)
        programs.ip(
            'link set eth0 up', f'addr add {guest.addresses[0]}/24 dev eth0'
        )
        for port in (OPEN, CLOSED):
            ends.append(socket.socket(type=socket.SOCK_DGRAM))
            ends[-1].bind((guest.addresses[0], port))
        netns.popns()
    firewall.secure(
        driver_name, GUESTS + firewall.neighbours(200, RULES, GUESTS)
    )
    while driver_name == BPF and not all(
        hooks.attached(hooks.devices(each.port_id).tap, *hooks.TAP)
        for each in GUESTS
    ):
        time.sleep(0.1)

    sender, _, receiver, closed = ends
    for each in (closed, receiver):
        sender.sendto(b'', each.getsockname())
    receiver.settimeout(60)
    # An answer makes it a connection.
    receiver.sendto(b'', receiver.recvfrom(1)[1])
    receiver.settimeout(None)
    sender.connect(receiver.getsockname())
    closed.setblocking(False)
    try:
        closed.recv(1)
    except BlockingIOError:
        return
    raise figures.CannotMeasureError(f'{driver_name} filters nothing')


def rate() -> float:
    """Return the packets of 32 bytes that are received in a second."""
    sender, _, receiver, _ = ends
    data, start = bytes(32), time.monotonic()
    for _ in range(PACKETS // BURST):
        for _ in range(BURST):
            sender.send(data)
        for _ in range(BURST):
            receiver.recv(32)
    return PACKETS / (time.monotonic() - start)


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    hosts = {n: rounds.Worker(wire, n) for n in (BPF, firewall.INDEXED)}
    for host in hosts.values():
        host.call(rate)
    taken = rounds.paired(
        hosts, lambda n, _: hosts[n].call(rate), 2 if args.quick else ROUNDS
    )
    for name, rates in taken.items():
        yield figures.median(name, rates, 'packets/s')
    yield rounds.ratio(
        ' over '.join(taken), *taken.values(), figures.at_least(MIN_RATIO)
    )
