# SPDX-License-Identifier: Apache-2.0
"""Measures for how long a port gets no packets from the router."""

import contextlib
import socket
import struct
import threading
import time

from pyroute2 import netns

from tests.cloud import cloud

_INTERVAL_S = 0.002
_LIMIT_S = 300
_ALL_PROTOCOLS = 3
_MARK = b'outage'
_PAYLOAD = struct.Struct('!6sId')


@contextlib.contextmanager
def _inside(namespace):
    netns.pushns()
    try:
        netns.setns(namespace, flags=0)
        yield
    finally:
        netns.popns()


class Outage:
    """Sends numbered packets from the router, and reads them on the tap.

    ``ms`` adds up every gap: from the sending of the last packet that arrived
    before it, to that of the first one after it.
    """

    def __init__(self, port, host=cloud.COMPUTE1):
        self._port = port
        self._host = host
        self._stop = threading.Event()
        self._arrived = {}

    def __enter__(self):
        # The hosts share their processes' ids.
        sshd = self._host.output('cat', '/run/services/sshd.pid')
        with _inside(f'/proc/{sshd}/ns/net'):
            self._tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            self._tap.bind((cloud.device('tap', self._port), _ALL_PROTOCOLS))
        self._tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self._tap.setblocking(False)
        with _inside(cloud.in_router()[-1]):
            self._sender = socket.socket(type=socket.SOCK_DGRAM)
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        self._wait_for_a_packet()
        return self

    def __exit__(self, *exception):
        try:
            self._wait_for_a_packet()
        finally:
            self._stop.set()
            self._thread.join()
            self._tap.close()
            self._sender.close()

    @property
    def ms(self):
        numbers = sorted(self._arrived)
        return 1000 * sum(
            self._arrived[after] - self._arrived[before]
            for before, after in zip(numbers, numbers[1:], strict=False)
            if after > before + 1
        )

    def _wait_for_a_packet(self):
        count = len(self._arrived)
        cloud.wait_until(lambda: len(self._arrived) > count, 'packets pass')

    def _run(self):
        target = (cloud.address(self._port), cloud.OPEN_UDP_PORT)
        for number in range(int(_LIMIT_S / _INTERVAL_S)):
            payload = _PAYLOAD.pack(_MARK, number, time.monotonic())
            self._sender.sendto(payload, target)
            if self._stop.wait(_INTERVAL_S):
                return
            with contextlib.suppress(BlockingIOError):
                while True:
                    self._note(*self._tap.recvfrom(2048))

    def _note(self, frame, origin):
        # The guest's ICMP errors quote our packets, but come the other way.
        if origin[2] == socket.PACKET_OUTGOING and _MARK in frame:
            _, number, sent = _PAYLOAD.unpack_from(frame, frame.index(_MARK))
            self._arrived[number] = sent
