# SPDX-License-Identifier: Apache-2.0
"""Holds a million TCP connections on one port of bpf_hybrid, with churn.

Three hosts hold 1,000, 100,000 and a million, with default settings. They take
turns: each replaces its oldest connections, and then the guest sends segments
in connections that are drawn at random from all. No rule lets the guest send,
so only the table passes those. The maps' memory is right from Linux 6.4.
"""

import argparse
from collections.abc import Iterator
import itertools
import pathlib
import random
import re
import socket
import statistics
import struct
import time
from typing import NamedTuple

from pyroute2 import netns

from benchmarks.harness import figures
from benchmarks.harness import labs
from benchmarks.harness import rounds
from os_vif_internalport import names
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import maps
from os_vif_internalport.bpf import table

LAB = labs.USERSPACE
COUNTS = (1000, 100_000, 1_000_000)
SECONDS, ROUND_S = 600, 5
PACKETS, BURST = 50_000, 500
MIN_RATIO = 0.8
#: The part of its connections that a host replaces in each turn.
CHURN = 0.01
FIN, SYN, ACK = 1, 2, 16
GUEST = firewall.Port(
    '11111111-0000-4000-8000-000000000000',
    'net',
    'fa:16:3e:00:00:01',
    ['192.0.2.1'],
    [firewall.Rule('ingress', protocol='tcp', port_range=(443, 443))],
)

_MACS = (bytes.fromhex(GUEST.mac.replace(':', '')), b'\2\0\0\0\0\7')
_FRAME = struct.Struct('!12sHHHIHHIIHHIIBBHI')
_GUEST, _CLIENTS, _CLIENT_COUNT = 0xC0000201, 0xC6120000, 1 << 17
# Each is whether the guest sends it, its flags, and its two numbers.
OPENING = ((False, SYN, 0, 0), (True, SYN | ACK, 0, 1), (False, ACK, 1, 1))
CLOSING = (
    (False, FIN | ACK, 1, 1),
    (True, FIN | ACK, 1, 2),
    (False, ACK, 2, 2),
)
ANSWER = (True, ACK, 1, 1)


def frame(client: int, step: tuple, window: int = 65535) -> bytes:
    """The clients are all of 198.18.0.0/15, with one port after another."""
    is_guests, flags, seq, ack = step
    port, address = divmod(client, _CLIENT_COUNT)
    ends = [(_CLIENTS + address, 1024 + port), (_GUEST, 443)]
    (source, sport), (target, dport) = ends[::-1] if is_guests else ends
    checksum = -(0x4500 + 40 + 0x4006 + source + target) % 0xFFFF
    return _FRAME.pack(
        _MACS[is_guests] + _MACS[not is_guests],
        *(0x0800, 0x4500, 40, 0, 0x4006, checksum, source, target),
        *(sport, dport, seq, ack, 0x50, flags, window, 0),
    )


def wire(namespace: str) -> list[socket.socket]:
    """Return a socket that sends to the guest, and one that sends as it."""
    netns.setns(namespace)
    pathlib.Path('/proc/sys/net/ipv6/conf/default/disable_ipv6').write_text(
        '1'
    )
    short_id = names.short_id(GUEST.port_id)
    programs.ip(
        f'link add qbr{short_id} up type bridge mcast_snooping 0',
        f'link add tap{short_id} up master qbr{short_id} type veth peer guest',
        f'link add qvb{short_id} up master qbr{short_id} type veth '
        'peer switch',
        *('link set guest up', 'link set switch up'),
    )
    ends = []
    for name in ('switch', 'guest'):
        ends.append(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        ends[-1].bind((name, 0))
    return ends


def send_rate(end: socket.socket, frames: list[bytes]) -> float:
    """Return the median rate of its bursts, which ignores other work."""
    send, times = end.send, []
    for at in range(0, len(frames), BURST):
        burst, start = frames[at : at + BURST], time.perf_counter()
        for each in burst:
            send(each)
        times.append(time.perf_counter() - start)
    return BURST / statistics.median(times)


class Outcome(NamedTuple):
    lost: int
    #: With the one that shows that the port filters.
    drops: str
    replaced: int
    entries: int
    mib: float


class Host:
    def __init__(self, count: int) -> None:
        self._ends = wire(f'host{count}')
        firewall.secure('bpf_hybrid', [GUEST])
        self._maps = maps.Maps(next(hooks.programs()))
        self._chance = random.Random(count)
        self._open = range(count)
        self._sent = -arrivals()
        self._ends[True].send(frame(0, ANSWER))
        if self._sent + arrivals():
            raise figures.CannotMeasureError('the port filters nothing')
        self._talk(self._open, *OPENING)

    def turn(self) -> float:
        old, churn = self._open, int(CHURN * len(self._open))
        self._talk(old[:churn], *CLOSING)
        self._open = range(old.start + churn, old.stop + churn)
        self._talk(self._open[-churn:], *OPENING)
        # With another window each time, or they would be retransmissions.
        frames = [
            frame(client, ANSWER, self._chance.randrange(1024, 65536))
            for client in self._chance.choices(self._open, k=PACKETS)
        ]
        self._sent += PACKETS
        return send_rate(self._ends[True], frames)

    def finish(self) -> Outcome:
        self._talk(self._open, ANSWER)
        used = sum(
            int(re.search(r'memlock:\s+(\d+)', text)[1])
            for each in self._maps.by_name.values()
            for text in [
                pathlib.Path(f'/proc/self/fdinfo/{each.fd}').read_text()
            ]
        )
        drops = self._maps.report(0).drops.items()
        return Outcome(
            self._sent - arrivals(),
            ', '.join(f'{cause.name.lower()} {n}' for cause, n in drops if n),
            self._open.start,
            table.total(self._maps).count,
            used / 2**20,
        )

    def _talk(self, clients: range, *steps: tuple) -> None:
        for client in clients:
            for step in steps:
                self._ends[step[0]].send(frame(client, step))
        self._sent += len(clients) * len(steps)


def arrivals() -> int:
    text = pathlib.Path('/proc/thread-self/net/dev').read_text()
    return sum(map(int, re.findall(r'(?:guest|switch): *\d+ +(\d+)', text)))


hosts = []


def begin(count: int) -> None:
    hosts.append(Host(count))


def turn() -> float:
    return hosts[0].turn()


def finish() -> Outcome:
    return hosts[0].finish()


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    counts = (100, 1000, 10_000) if args.quick else COUNTS
    workers = {count: rounds.Worker(begin, count) for count in counts}
    rates, start = {count: [] for count in counts}, time.monotonic()
    for number in itertools.count(1):
        taken = rounds.paired(
            counts, lambda count, _: workers[count].call(turn), 1, number
        )
        for count in counts:
            rates[count] += taken[count]
        time.sleep(max(start + number * ROUND_S - time.monotonic(), 0))
        if number > 1 and (args.quick or time.monotonic() > start + SECONDS):
            break
    yield figures.Figure('held for', time.monotonic() - start, 's')
    for count, worker in workers.items():
        with worker:
            lost, drops, replaced, entries, mib = worker.call(finish)
        name = f'{count:,} connections'
        detail = f'{entries:,} entries'
        yield figures.median(name, rates[count], 'packets/s')
        yield figures.Figure(f'{name}: maps', mib, 'MiB', detail=detail)
        yield figures.Figure(f'{name}: replaced', replaced, '')
        yield figures.Figure(
            f'{name}: lost', abs(lost), 'frames', figures.at_most(0), drops
        )
    for count in counts[1:]:
        yield rounds.ratio(
            f'rate at {count:,} over that at {counts[0]:,}',
            *(rates[count], rates[counts[0]], figures.at_least(MIN_RATIO)),
        )
