# SPDX-License-Identifier: Apache-2.0
"""Connections between two guests: frame by frame, or with real sockets."""

from concurrent import futures
import contextlib
import itertools
import random
import select
import socket
import struct
import time

from tests.bpf import frames
from tests.bypass import cloud

#: The contract's bound on any change.
PERIOD_S = 0.1
BURST = 40

_PORTS = itertools.count(10000)
_EVERY_TYPE, _IGNORE_OUTGOING, _PACKET_LEVEL = 3, 23, 263
_FORCE_BUFFER = 33
# Of struct tcp_info.
_TOTAL_RETRANSMITTED, _OUT_OF_ORDER = 100, 224


def _mac(text):
    return bytes.fromhex(text.replace(':', ''))


class Flow(contextlib.ExitStack):
    """A test plays both guests. Side 0 is the client's."""

    def __init__(
        self, hosts, guests, version=4, protocol=frames.UDP, port=5001
    ):
        super().__init__()
        self.hosts, self.guests = hosts, guests
        self.version, self.protocol = version, protocol
        self.ports = (next(_PORTS), port)
        self._sockets = [self._listen(guest) for guest in guests]
        self._numbers = [1000, 1000]

    def open(self):
        steps = [(0, frames.SYN), (1, frames.SYN | frames.ACK)]
        for side, flags in (*steps, (0, frames.ACK), (1, frames.ACK)):
            frame = self.frame(b'', side, flags)
            cloud.wait_for(lambda f=frame, s=side: self.send([f], s))
        return self

    def frame(self, data=bytes(18), side=0, flags=frames.ACK):
        own, other = self.guests[:: 1 - 2 * side]
        ports = self.ports[:: 1 - 2 * side]
        segment = frames.udp(ports, data)
        if self.protocol == frames.TCP:
            seq = self._numbers[side] - bool(flags & frames.SYN)
            ack = self._numbers[1 - side] * bool(flags & frames.ACK)
            segment = frames.tcp(ports, flags, seq, ack, data)
        ends = (
            frames.End(each.mac, each.address(self.version, True))
            for each in (own, other)
        )
        target = other.mac
        if own.network != other.network:
            target = cloud.gateway_mac(own.network)
        return _mac(target) + frames.ip(*ends, self.protocol, segment)[6:]

    def send(self, some, side=0, quiet_s=0.05):
        """Return what has come through."""
        self.arrivals(side)
        self.put(some, side)
        return self.arrivals(side, quiet_s, len(some))

    def put(self, some, side=0):
        for frame in some:
            self._sockets[side].send(frame)

    def arrivals(self, side=0, quiet_s=0, most=None):
        """Return those that have come from that side."""
        sink, found = self._sockets[1 - side], []
        at = frames.ETHERNET + (20 if self.version == 4 else 40)
        ports = struct.pack('!HH', *self.ports[:: 1 - 2 * side])
        while len(found) != most and select.select([sink], [], [], quiet_s)[0]:
            if (frame := sink.recv(1 << 16))[at : at + 4] == ports:
                found.append(frame)
        return found

    def burst(self, side=0, frame=None, count=BURST):
        """Return what came through, and the most that either host switched."""
        some = [frame or self.frame(side=side)] * count
        before = self.slow_counts(side)
        found = self.send(some, side)
        after = self.slow_counts(side)
        return found, max(b - a for a, b in zip(before, after, strict=True))

    def is_bypassed(self, side=0, frame=None):
        found, slow = self.burst(side, frame)
        return len(found) == BURST and slow <= BURST // 4

    def warm(self, side=0, frame=None):
        for _ in range(100):
            if self.is_bypassed(side, frame):
                return self
        found, slow = self.burst(side, frame)
        raise AssertionError(f'{len(found)} came, and {slow} were switched')

    def slow_counts(self, side=0):
        sender, receiver = self.guests[:: 1 - 2 * side]
        return (
            self.hosts[sender.host].slow_packets(sender)[0],
            self.hosts[receiver.host].slow_packets(receiver)[1],
        )

    def keep_up(self, seconds=PERIOD_S):
        """Send all that while, so that no route ends for want of packets."""
        end, frame = time.monotonic() + seconds, self.frame()
        while time.monotonic() < end:
            self.send([frame], quiet_s=0.005)
            time.sleep(0.005)

    def _listen(self, guest):
        with cloud.inside(guest.namespace):
            made = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        made.setsockopt(_PACKET_LEVEL, _IGNORE_OUTGOING, 1)
        made.setsockopt(socket.SOL_SOCKET, _FORCE_BUFFER, 1 << 22)
        made.bind(('eth0', _EVERY_TYPE))
        return self.enter_context(made)


class Stream(contextlib.ExitStack):
    """The guests' own kernels speak TCP."""

    def __init__(self, guests, version=4):
        super().__init__()
        near, listener = (self._socket(each, version) for each in guests)
        listener.bind((guests[1].address(version), next(_PORTS)))
        listener.listen()
        near.connect(listener.getsockname())
        self.ends = near, self.enter_context(listener.accept()[0])
        self.ends[1].settimeout(cloud.PATIENCE_S)

    def carries(self, size, side=0, piece=1 << 16):
        source, sink = self.ends[:: 1 - 2 * side]
        data = random.Random(size).randbytes(size)

        def send():
            for at in range(0, size, piece):
                source.sendall(data[at : at + piece])

        with futures.ThreadPoolExecutor() as pool, sink.makefile('rb') as file:
            pool.submit(send)
            return file.read(size) == data

    def upsets(self):
        """Count the segments that were sent again, or came out of order."""
        infos = (
            each.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
            for each in self.ends
        )
        return sum(
            struct.unpack_from('=I', info, at)[0]
            for info in infos
            for at in (_TOTAL_RETRANSMITTED, _OUT_OF_ORDER)
        )

    def _socket(self, guest, version):
        family = socket.AF_INET if version == 4 else socket.AF_INET6
        with cloud.inside(guest.namespace):
            made = self.enter_context(socket.socket(family))
        made.settimeout(cloud.PATIENCE_S)
        return made
