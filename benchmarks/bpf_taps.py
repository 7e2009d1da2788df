# SPDX-License-Identifier: Apache-2.0
"""What the host alone spends on a packet, between two real taps.

This process writes frames to one tap and reads them from the other, as QEMU
would, so no guest's network stack is measured.
"""

import argparse
from collections.abc import Iterator
import dataclasses
import fcntl
import os
import select
import struct
import time

from pyroute2 import netns
from scapy.layers import inet
from scapy.layers import l2

from benchmarks.harness import figures
from benchmarks.harness import labs
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.sandbox import programs

LAB = labs.INSTRUCTION_CLOCK
BARE = 'ovs-alone'
FABRICS = (BARE, 'native+200', 'native-in-place+200', 'bpf+200', 'both+200')
ROUNDS, BURSTS, BURST = 7, 10, 100
TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x2, 0x1000
FORGED = '192.0.2.9'


class Tap(guest.Guest):
    def create(self) -> None:
        programs.ip(
            f'tuntap add {self.tap} mode tap',
            f'link set {self.tap} addrgenmode none up',
        )

    def open(self) -> int:
        handle = os.open('/dev/net/tun', os.O_RDWR)
        request = struct.pack('16sH', self.tap.encode(), IFF_TAP | IFF_NO_PI)
        fcntl.ioctl(handle, TUNSETIFF, request)
        return handle

    def frame_to(self, other: guest.Guest, source: str | None = None) -> bytes:
        return bytes(
            l2.Ether(src=self.mac, dst=other.mac)
            / inet.IP(src=source or self.address, dst=other.address)
            / inet.UDP(sport=5001, dport=5001)
            / bytes(32)
        )


def crosses(frame: bytes, into: int, out_of: int, tries: int) -> bool:
    for _ in range(tries):
        os.write(into, frame)
        while select.select([out_of], [], [], 0.5)[0]:
            if os.read(out_of, 2048) == frame:
                return True
    return False


def cost_us(frame: bytes, into: int, out_of: int) -> float:
    start = time.perf_counter()
    for _ in range(BURSTS):
        for _ in range(BURST):
            os.write(into, frame)
        for _ in range(BURST):
            while os.read(out_of, 2048) != frame:
                pass
    return (time.perf_counter() - start) / (BURSTS * BURST) * 1e6


def costs_us(name: str, count: int) -> list[float]:
    fabric = dataclasses.replace(fabrics.named(name), paths=())
    built = cases.build(fabric, Tap)
    [pair] = built.pairs[fabrics.VM_TO_VM]
    first, second = pair.client, pair.server
    netns.pushns(*built.namespaces)
    ends = first.open(), second.open()
    netns.popns()
    frame = first.frame_to(second)
    with isolation.awake(built.pids):
        # An answer makes it a connection.
        if not crosses(frame, *ends, 60) or not crosses(
            second.frame_to(first), *reversed(ends), 60
        ):
            raise figures.CannotMeasureError(f'{name} carries no traffic')
        if crosses(first.frame_to(second, FORGED), *ends, 2) != (name == BARE):
            raise figures.CannotMeasureError(
                f'{name} is wrong about a forged address'
            )
        # The first round fills the switch's cache.
        return [cost_us(frame, *ends) for _ in range(1 + count)][1:]


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    medians = {}
    for name in (BARE, 'bpf+0') if args.quick else FABRICS:
        costs = costs_us(name, 1 if args.quick else ROUNDS)
        yield (found := figures.median(f'A frame, {name}', costs, 'us'))
        medians[name] = found.value
        yield figures.Figure(
            f'Its rate over that of {BARE}', medians[BARE] / medians[name]
        )
