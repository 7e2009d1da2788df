# SPDX-License-Identifier: Apache-2.0
"""TCP whose numbers are right, or just inside or outside a window's edge."""

import dataclasses
import struct

from tests.bpf.frames import ACK  # noqa: H301
from tests.bpf.frames import FIN  # noqa: H301
from tests.bpf.frames import RST  # noqa: H301
from tests.bpf.frames import SYN  # noqa: H301

_TIMESTAMP = b'\1\1\x08\x0a' + bytes(8)
_WINDOWS = (0, 1, 100, 1000, 1000, 5000, 65535, 65535)
_LEAST_ACK_LAG = 66000


@dataclasses.dataclass
class _End:
    is_server: bool
    next: int
    window: int
    #: None if it offers no scaling.
    scale: object
    offers_sack: bool
    acked: int = 0
    #: The edge of the window that it has offered, and its widest.
    edge: int = 0
    widest: int = 0


class Stream:
    def __init__(self, chance, talk):
        self._chance, self._talk, self._steps = chance, talk, []
        self._ends = [self._end(is_server) for is_server in (False, True)]

    def steps(self):
        """It stops anywhere, so that every state's lifetime is seen."""
        chance = self._chance
        if chance.random() < 0.9:
            self._open(*self._ends)
            del self._steps[chance.choice((1, 2, *[9] * 10)) :]
        acts = [
            *(self._send, self._acknowledge) * 4,
            *(self._stray,) * 5,
            *(self._finish, self._reset, self._repeat, self._close),
            *(self._sack, self._reopen, self._cross),
        ]
        for _ in range(chance.randint(0, chance.choice((4, 14)))):
            chance.choice(acts)(*chance.sample(self._ends, 2))
        return self._steps

    def _end(self, is_server):
        chance = self._chance
        first = (chance.getrandbits(32), 2**32 - 500, 2**31 - 500)
        return _End(
            is_server,
            chance.choice(first),
            chance.choice(_WINDOWS),
            chance.choice((None, 0, 2, 7, 7, 14, 15)),
            chance.random() < 0.7,
        )

    def _open(self, client, server):
        self._syn(client, server, SYN)
        if self._chance.random() < 0.1:
            self._syn(server, client, SYN)
            server.next -= 1
        self._syn(server, client, SYN | ACK)
        self._acknowledge(client, server)

    def _syn(self, me, other, flags):
        options = b'\2\4\5\xb4' * (self._chance.random() < 0.8)
        options += b'\4\2' * me.offers_sack
        if me.scale is not None:
            options += bytes([1, 3, 3, me.scale])
        if len(options) == 10 and self._chance.random() < 0.7:
            # In Linux's order, which is read by a way of its own.
            options = options[:6] + _TIMESTAMP[2:] + options[6:]
        ack = other.next if flags & ACK else 0
        self._say(me, flags, me.next, ack, options=options)
        me.next += 1
        me.acked, me.edge, me.widest = ack, ack + me.window, me.window

    def _send(self, me, other):
        size = self._chance.choice((1, 100, 1000, 1200))
        self._say(me, ACK, me.next, me.acked, bytes(size))
        me.next += size

    def _acknowledge(self, me, other, flags=ACK):
        if self._chance.random() < 0.3:
            me.window = self._chance.choice(_WINDOWS)
        is_scaled = None not in (me.scale, other.scale)
        width = me.window << (min(me.scale, 14) if is_scaled else 0)
        me.acked, me.edge = other.next, other.next + width
        me.widest = max(me.widest, width)
        self._say(me, flags, me.next, me.acked)

    def _sack(self, me, other):
        edges = [other.next + self._chance.choice((0, 0, 1, -50)), me.acked]
        blocks = b''.join(
            struct.pack('!II', (edge - 10) % 2**32, edge % 2**32)
            for edge in self._chance.sample(edges, 2)
        )
        options = _TIMESTAMP + bytes([1, 1, 5, 2 + len(blocks)]) + blocks
        self._say(me, ACK, me.next, me.acked, options=options)

    def _finish(self, me, other):
        self._acknowledge(me, other, FIN | ACK)
        me.next += 1

    def _close(self, me, other):
        self._finish(me, other)
        if self._chance.random() < 0.5:
            self._acknowledge(other, me)
        self._finish(other, me)
        if self._chance.random() < 0.3:
            self._say(self._ends[0], SYN, 7, 0)
        self._acknowledge(me, other)

    def _reset(self, me, other):
        chance = self._chance
        seq = chance.choice((me.next, other.acked, other.acked + 1, 0))
        ack = chance.choice((other.next, me.acked, 0))
        self._say(me, chance.choice((RST, RST | ACK)), seq, ack)

    def _repeat(self, me, other):
        self._steps += self._steps[-1:] * self._chance.randint(1, 4)

    def _reopen(self, me, other):
        if self._chance.random() < 0.7:
            me, other = self._ends
        for end in (me, other):
            vars(end).update(vars(self._end(end.is_server)))
        self._open(me, other)
        del self._steps[len(self._steps) - self._chance.choice((0, 0, 1, 2)) :]

    def _cross(self, me, other):
        """Both ends close, with numbers that the firewall has not seen."""
        for one, two in ((me, other), (other, me)):
            flags = self._chance.choice((FIN | ACK, RST))
            self._say(one, flags, one.next + 2**30 + 2**20, two.next)

    def _stray(self, me, other):
        chance = self._chance
        seq, ack, size = me.next, me.acked, chance.choice((0, 0, 1, 200))
        nudge = chance.choice((-2, -1, 0, 0, 1, 2))
        if chance.random() < 0.6:
            seq = nudge + chance.choice(
                (
                    *(other.edge, other.edge + other.widest - size),
                    *(me.next - other.widest - size, other.acked),
                    chance.getrandbits(32),
                )
            )
        else:
            lag = max(me.widest, _LEAST_ACK_LAG)
            ack = nudge + chance.choice(
                (other.next, other.next - lag, chance.getrandbits(32))
            )
        flags = chance.choice((*[ACK] * 4, FIN | ACK, RST, SYN, SYN | ACK))
        self._say(me, flags, seq, ack, bytes(size))

    def _say(self, me, flags, seq, ack, data=b'', options=None):
        if options is None:
            options = self._chance.choice((b'', _TIMESTAMP))
        self._steps.append(
            self._talk.segment(
                me.is_server, flags, seq, ack, data, me.window, options
            )
        )
