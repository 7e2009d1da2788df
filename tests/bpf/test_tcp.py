# SPDX-License-Identifier: Apache-2.0
"""The same TCP goes through stock's firewall and through ours.

Each segment must get the same verdict. Each connection must then be in the
same state as in conntrack, with the same time to live.
"""

import collections
import pathlib
import random
import re
import time
from typing import NamedTuple

import fixtures
from scapy.layers import inet
from scapy.layers import inet6  # noqa: F401 (so that l2 knows it)
from scapy.layers import l2

from os_vif_internalport.bpf import connections
from tests.bpf import case
from tests.bpf import host
from tests.bpf import streams

LIFETIMES_S = (10, 30, 60, 120, 300, 5 * 24 * 3600)
# Until a fix of 2026, an inexact reset, which is easy to forge, left an open
# connection only 10 s in conntrack. Nothing else does.
MENDED = {('ESTABLISHED', 10): ('ESTABLISHED', 300)}
BATCH = 100
ENTRY = re.compile(r'^tcp +6 (\d+) (\w+) .*? sport=(\d+) dport=(\d+)', re.M)

# Each is a file, a piece of it, and what is put in its place. CI plants the
# first three: one each in the windows, the closing and the lifetimes.
FAULTS = [
    ('window.h', 'is_after(numbers->seq, sender->max_end)', 'false'),
    ('closing.h', 'if (is_after(expected, reset->seq))', 'if (false)'),
    ('tcp.h', 'flags_of_both(connection) & UNACKNOWLEDGED ||', ''),
    ('window.h', 'is_after(numbers->sack, receiver->end)', 'false'),
    ('window.h', 'is_after(receiver->end - lag, numbers->sack)', '!lag'),
    ('window.h', 'is_syn ? 0 : sender->scale & 15', '0'),
    ('window.h', 'ends->sender->scale = ends->receiver->scale = 0;', '{}'),
    ('window.h', 'sender->max_end + 1 > window', 'sender->max_end > window'),
    ('window.h', 'edge + !window', 'edge'),
    ('fast_path.h', 'is_after(segment->seq, sender->max_end) ||', ''),
    ('options.h', 'take_scale(segment, bpf_ntohl(words[4]));', ''),
    ('options.h', 'segment->sack = edge;', '{}'),
    ('closing.h', 'return RESET_INEXACT;', 'return RESET_EXACT;'),
    ('tcp.h', 'forget(connection);', ''),
    ('tcp.h', 'flags |= CLOSED_FIRST', 'flags |= 0'),
    ('tcp.h', 'connection->flags |= CHALLENGED;', '{}'),
    ('tcp.h', 'start_over(connection, ends);', ''),
    ('closing.h', 'connection->expires_s = soon_s;', ''),
    ('tcp.h', 'connection->repeats >= MAX_REPEATS ||', ''),
    ('tcp.h', '|| state == CLOSE_WAIT)', ')'),
    ('tcp.h', '!connection->tcp.last.window', 'false'),
]


class Played(NamedTuple):
    verdicts: list
    #: The state and the lifetime, or None if it has no entry.
    entry: object


def lifetime_s(left_s):
    return min(each for each in LIFETIMES_S if each >= left_s)


def in_conntrack(stock):
    entries = {
        max(int(source), int(target)): (state, lifetime_s(int(left_s)))
        for left_s, state, source, target in ENTRY.findall(
            stock.run('conntrack -L')
        )
    }
    return {port: MENDED.get(each, each) for port, each in entries.items()}


def in_table(ours):
    maps = ours.maps()
    (slot,) = maps.ports().values()
    return {
        max(each.source_port, each.destination_port): (
            each.state.name,
            lifetime_s(each.left_s),
        )
        for _, each in connections.listed(maps, slot)
    }


def play(firewall, batch, empty, read):
    """Again, if a busy machine took so long that an entry may have expired."""
    while True:
        empty()
        deadline = time.monotonic() + LIFETIMES_S[0] - 2
        verdicts = iter(
            firewall.passes(*(s for steps in batch.values() for s in steps))
        )
        entries = read(firewall)
        if time.monotonic() < deadline:
            return [
                Played([next(verdicts) for _ in steps], entries.get(port))
                for port, steps in batch.items()
            ]


def describe(steps, stocks, ours):
    lines = [f'stock leaves {stocks.entry}, and we {ours.entry}']
    for step, *verdicts in zip(steps, stocks.verdicts, ours.verdicts):
        tcp = l2.Ether(step.frames[0])[inet.TCP]
        lines.append(
            f'{verdicts} {tcp.sport}>{tcp.dport} {tcp.flags} {tcp.seq} '
            f'{tcp.ack} +{len(tcp.payload)} window {tcp.window} {tcp.options}'
        )
    return '\n'.join(lines)


class TcpTest(case.GuestTestCase):
    def setUp(self):
        super().setUp()
        self.stock = self.useFixture(host.Host())
        self.stock.start_agent(host.STOCK, self.cloud)

    def script(self, count):
        chance = random.Random(0)
        for _ in range(count):
            batch = {}
            for number in range(10000, 10000 + BATCH):
                talk = self.talk(
                    *chance.choice(((80, False), (443, True))),
                    peer=chance.choice((case.PEER, '2001:db8:1::7')),
                )
                talk.ports = (number, talk.ports[1])
                batch[number] = streams.Stream(chance, talk).steps()
            yield batch, play(self.stock, batch, self.flush, in_conntrack)

    def flush(self):
        self.stock.run('conntrack -F')

    def differences(self, script):
        for batch, expected in script:
            found = play(self.host, batch, self.host.empty_tables, in_table)
            for steps, stocks, ours in zip(batch.values(), expected, found):
                if stocks != ours:
                    yield describe(steps, stocks, ours)

    def test_no_verdict_state_or_lifetime_differs(self):
        script = list(self.script(1000 if host.FULL else 30))
        self.host.start_agent(host.BPF, self.cloud)
        found = sorted(self.differences(script), key=len)
        self.assertEqual('', '\n\n'.join(found[:5]), len(found))
        played = [each for _, expected in script for each in expected]
        verdicts = collections.Counter(v for p in played for v in p.verdicts)
        print(f'{sum(verdicts.values())} segments', end=' ... ')
        self.assertGreater(min(verdicts[True], verdicts[False]), 1000)
        # Each of the nine states, one of them with two lifetimes, and none.
        self.assertEqual(11, len({each.entry for each in played}))

    def test_a_planted_fault_shows(self):
        script, unseen = list(self.script(200 if host.FULL else 10)), []
        for fault in FAULTS if host.FULL else FAULTS[:3]:
            folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
            faulty = host.compile_with(folder, *fault)
            self.host.start_agent(host.BPF, self.cloud, faulty)
            if not next(self.differences(script), None):
                unseen.append(fault)
        self.assertEqual([], unseen)
