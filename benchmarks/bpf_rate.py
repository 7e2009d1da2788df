# SPDX-License-Identifier: Apache-2.0
"""The packet rate of bpf_hybrid over the index's, on this machine's kernel.

    python -m os_vif_internalport.bench.lab --datapath userspace -- \\
        python -m benchmarks.bpf_rate

Two namespaces stand for guests, beside the rules of 200 other ports. Their qvb
devices are the two ends of one veth, so no switch is measured. Exits 1 if the
ratio is under 1.5.
"""

from concurrent import futures
import multiprocessing
import random
import socket
import statistics
import sys
import time

from pyroute2 import netns

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics as ratios
from os_vif_internalport.bpf import hooks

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
RATE = model.Measure('packets', '1/s', higher_is_better=True)

ends = []


def wire(driver_name: str) -> None:
    netns.setns(driver_name)
    one, other = (guest.port_id for guest in GUESTS)
    programs.ip(f'link add qvb{one} type veth peer qvb{other}')
    for guest in GUESTS:
        stem, space = guest.port_id, driver_name + guest.port_id
        netns.create(space)
        programs.ip(
            f'link add qbr{stem} up type bridge ageing_time 0',
            f'link set qvb{stem} up master qbr{stem}',
            f'link add tap{stem} up master qbr{stem} type veth '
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
    raise AssertionError(f'{driver_name} filters nothing')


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


def main() -> bool:
    fork = multiprocessing.get_context('fork')
    names = [BPF, firewall.INDEXED]
    hosts = {
        n: futures.ProcessPoolExecutor(1, fork, wire, (n,)) for n in names
    }
    for host in hosts.values():
        host.submit(rate).result()
    samples = {name: [] for name in names}
    order = random.Random(1)
    for number in range(1, ROUNDS + 1):
        for name in order.sample(names, 2):
            found = hosts[name].submit(rate).result()
            samples[name].append(model.Sample(number, found))
    for name, found in samples.items():
        median = statistics.median(each.value for each in found)
        print(f'{name}: {median:.0f} packets/s')
    ratio = ratios.ratio(
        *(
            model.Series(model.Cell(n, '', RATE), tuple(samples[n]))
            for n in names
        )
    )
    print(f'Ratio: {ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f})')
    return ratio.value >= MIN_RATIO


if __name__ == '__main__':
    sys.exit(not main())
