# SPDX-License-Identifier: Apache-2.0
"""The same packets go through stock's firewall and through ours."""

import collections
import copy
import itertools
import pathlib
import random
from typing import NamedTuple

import fixtures
from scapy.layers import inet6
from scapy.layers import l2
import testtools

from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.bpf import host
from tests.bpf import talks

# Each is a file, a piece of it, and what is put in its place.
FAULTS = [
    (
        'policy.h',
        'holds(port->sources, mac,',
        'holds(port->sources, mac >> 63,',
    ),
    ('tracking.h', 'judged = rule ?', 'judged = port ?'),
    ('network.h', 'if (sum % 0xffff)', 'if (!sum)'),
    ('judge.h', 'is_from_server(packet) ?', 'false ?'),
    ('filter.h', 'mode != MODE_STATEFUL ||', ''),
    ('fragments.h', 'else if (first != PASS)', 'else if (false)'),
    ('network.h', 'protocol == AUTHENTICATION ||', ''),
    ('policy.h', 'source_port < clause->first_source_port', 'false'),
    ('policy.h', '(outside ||', '((outside && !flow) ||'),
    ('judge.h', 'stay_revoked(entry, packet);', 'return OPENS_NOTHING;'),
    ('tracking.h', 'return !difference &&', 'return difference < -1U &&'),
    ('sctp.h', 'return tag == tags->used[direction]', 'return true'),
    ('sctp.h', 'tags->used[!direction]', 'tags->used[direction]'),
    ('transport.h', 'KIND_QUERY + !packet->direction', 'KIND_QUERY + 1'),
    ('fast_path.h', 'entry->judged == allowed_by(packet->generation)', 'true'),
    (
        'fast_path.h',
        'entry->owner == owner_of(packet->slot, packet->mac)',
        'true',
    ),
    ('fast_path.h', '!may_send(port, &entry->flow, packet->mac, 0)', '!port'),
    ('fast_path.h', ' || packet->role == ROLE_NONE', ''),
]


class Expected(NamedTuple):
    kind: str
    step: host.Step
    #: None if either verdict is right.
    passes: object


class Round(NamedTuple):
    """What stock did after one change of the cloud."""

    cloud: cloud_.Cloud
    #: Each is a list for each CPU that sends.
    going_on: list
    batches: list


def rounds(stock, seed, count, size):
    chance = random.Random(seed)
    cloud = cloud_.RandomCloud(chance)
    stock.start_agent(host.STOCK)
    changes, lasting = itertools.cycle(cloud.changes()), []
    for _ in range(count):
        stock.follow(cloud)
        # A connection goes on just if stock would let it be opened today.
        stock.run('conntrack -F')
        going_on = [
            each
            for opening, more in lasting
            if opening[0].port_id in cloud.ports
            for each in go_on(stock, cloud, opening, more)
        ]
        stock.run('conntrack -F')
        talker = talks.Talker(cloud)
        batches = [
            converse(stock, talker, cloud, size),
            [spoil(stock, talker, size // 2)],
        ]
        opened, lasting = open_connections(stock, talker, cloud, size // 8)
        yield Round(copy.deepcopy(cloud), [going_on], [*batches, [opened]])
        for change in itertools.islice(changes, 4):
            change()


def go_on(stock, cloud, opening, more):
    """Stock would take a revoked connection's answers for a new one."""
    verdicts = stock.passes(*opening, *more)
    is_revoked = cloud.ports[more[0].port_id].is_stateful and not verdicts[0]
    return [
        Expected('going on', step, passes and not is_revoked)
        for step, passes in zip(more, verdicts[-2:])
    ]


def converse(stock, talker, cloud, size):
    lanes = [[] for _ in host.LANES]
    for kind, lane, steps in (talker.any() for _ in range(size)):
        lanes[lane] += ((kind, step) for step in steps)
    counts = stock.send(*([step for _, step in lane] for lane in lanes))
    return [
        [expect(cloud, *each, bool(n)) for each, n in zip(lane, arrived)]
        for lane, arrived in zip(lanes, counts)
    ]


def expect(cloud, kind, step, passes_stock):
    """Stock passes any tag. Ours passes a stray one only at an open port."""
    if kind != 'tagged':
        return Expected(kind, step, passes_stock)
    assert passes_stock, step
    port = cloud.ports.get(step.port_id)
    return Expected(kind, step, not (port and port.is_secured))


def spoil(stock, talker, size):
    """Ours may be stricter here, and may pass a fragment by itself.

    Which of those it may pass is the subject of test_fragments.
    """
    talked = [talker.spoilt() for _ in range(size)]
    steps = [step for before, last in talked for step in (*before, last)]
    verdicts, expected = iter(stock.passes(*steps)), []
    for before, last in talked:
        expected += [
            Expected('whole', step, next(verdicts)) for step in before
        ]
        may_pass = next(verdicts) or is_fragment(last)
        expected.append(Expected('spoilt', last, None if may_pass else False))
    return expected


def is_fragment(step):
    (frame,) = step.frames
    offset = has_more = 0
    if frame[12:14] == b'\x08\x00':
        has_more, offset = divmod(int.from_bytes(frame[20:22], 'big'), 1 << 13)
    elif frames.FRAGMENT in frame and (
        header := l2.Ether(frame).getlayer(inet6.IPv6ExtHdrFragment)
    ):
        has_more, offset = header.m, header.offset
    return has_more & 1 or offset


def open_connections(stock, talker, cloud, size):
    expected, lasting = [], []
    for opening, more in (talker.lasting() for _ in range(size)):
        verdicts = stock.passes(*opening)
        expected += map(Expected, ['opening'] * 3, opening, verdicts)
        port = cloud.ports.get(opening[0].port_id)
        if all(verdicts) and port and port.is_stateful:
            lasting.append((opening, more))
    return expected, lasting


def differences(ours, played):
    ours.follow(played.cloud)
    yield from compare(ours, played.going_on)
    ours.empty_tables()
    for lanes in played.batches:
        yield from compare(ours, lanes)


def compare(ours, lanes):
    counts = ours.send(*([each.step for each in lane] for lane in lanes))
    for lane, arrived in zip(lanes, counts):
        for at, (each, count) in enumerate(zip(lane, arrived)):
            if each.passes is not None and bool(count) != each.passes:
                yield describe(lane[max(at - 9, 0) : at + 1])
            elif 0 < count < len(each.step.frames):
                yield f'fragments were lost: {describe([each])}'


def describe(steps):
    lines = [
        f'{kind}, {step.port_id[:8]}, from the guest: {step.is_from_guest}, '
        f'stock passes: {passes}, {l2.Ether(step.frames[0]).summary()}'
        for kind, step, passes in steps
    ]
    last = steps[-1].step.frames[0]
    return '\n'.join([*lines, f'The last differs: {last.hex()}'])


class VerdictTest(testtools.TestCase):
    def test_no_verdict_differs(self):
        seeds, count, size = (
            (range(4), 16, 3000) if host.FULL else ([0], 4, 1500)
        )
        seen, frame_count, found = collections.defaultdict(set), 0, []
        for seed in seeds:
            stock = self.useFixture(host.Host())
            ours = self.useFixture(host.Host(filters_bridges=False))
            ours.start_agent(host.BPF)
            for played in rounds(stock, seed, count, size):
                first = list(differences(ours, played))[:3]
                found += (f'seed {seed}:\n{each}' for each in first)
                for lanes in (played.going_on, *played.batches):
                    for kind, step, passes in itertools.chain(*lanes):
                        seen[kind].add(passes is not False)
                        frame_count += len(step.frames)
        print(f'{frame_count} frames', end=' ... ')
        self.assertEqual('', '\n\n'.join(found))
        self.assertGreater(frame_count, 1_000_000 if host.FULL else 30_000)
        self.assertEqual({True}, seen.pop('not ip'))
        self.assertEqual(16, len(seen))
        self.assertEqual(dict.fromkeys(seen, {True, False}), seen)

    def test_a_planted_fault_shows(self):
        script = list(rounds(self.useFixture(host.Host()), 1, 2, 1500))
        ours = self.useFixture(host.Host(filters_bridges=False))
        unseen = []
        for fault in FAULTS if host.FULL else FAULTS[:2]:
            folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
            ours.start_agent(host.BPF, None, host.compile_with(folder, *fault))
            found = (d for played in script for d in differences(ours, played))
            if not next(found, None):
                unseen.append(fault)
        self.assertEqual([], unseen)
        ours.start_agent(host.BPF)
        for played in script:
            self.assertEqual([], list(differences(ours, played)))
