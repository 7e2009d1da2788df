# SPDX-License-Identifier: Apache-2.0
"""A UDP connection between two real taps, whose guests this process plays."""

from collections.abc import Sequence
import functools
import ipaddress
import itertools
import os
import select
import statistics
import struct
import time

from benchmarks.harness import figures
from os_vif_internalport.bench.lab.network import paths
from os_vif_internalport.bench.lab.network import tap_guest

_BURST = 100
_UDP, _HOPS = 17, 64
_ETHERNET_BYTES, _UDP_BYTES = 14, 8
# Flags, two fields for segmentation, and where the checksum is to be made.
_VIRTIO = struct.Struct('=B5x2H')
_NEEDS_CHECKSUM = 1
_U16 = struct.Struct('!H')
_ports = itertools.cycle(range(10_000, 60_000))


class Connection:
    """It is new, answered, and past whatever the hosts do at its start."""

    def __init__(self, ends: Sequence[paths.End], size_bytes: int) -> None:
        self._ends, self._size_bytes = ends, size_bytes
        self._taps = [_opened(end) for end in ends]
        self._ports = next(_ports), 5001
        self._frame = self.frame()
        for side in (0, 1, 0, 1):
            if not self.crosses(self.frame(side), side, 60):
                raise figures.CannotMeasureError('a path carries no frames')
        # Meanwhile the switch replaces the flows by which it first flooded.
        for _ in range(3):
            self.cost_us(1)
            time.sleep(0.1)

    def frame(self, side: int = 0, source: str | None = None) -> bytes:
        own, other = self._ends[side], self._ends[1 - side]
        addresses = b''.join(
            ipaddress.ip_address(each).packed
            for each in (source or own.vm.address, other.vm.address)
        )
        is_ipv6 = ':' in own.vm.address
        length = self._size_bytes - _ETHERNET_BYTES - (40 if is_ipv6 else 20)
        if is_ipv6:
            ip = struct.pack('!HIHBB', 0x86DD, 6 << 28, length, _UDP, _HOPS)
        else:
            ip = struct.pack('!4H2B', 0x4500, 20 + length, 1, 0, _HOPS, _UDP)
            ip = b'\x08\x00' + ip + _U16.pack(0xFFFF - _sum(ip + addresses))
        udp = struct.pack('!3H', *self._ports[:: -1 if side else 1], length)
        data = bytes(n % 251 for n in range(length - _UDP_BYTES))
        pseudo = addresses + struct.pack('!2H', _UDP, length)
        # A guest leaves the rest of the sum to its card.
        udp += _U16.pack(_sum(pseudo)) + data
        virtio = _VIRTIO.pack(_NEEDS_CHECKSUM, self._size_bytes - length, 6)
        macs = bytes.fromhex((own.next_hop + own.vm.mac).replace(':', ''))
        return virtio + macs + ip + addresses + udp

    def crosses(self, frame: bytes, side: int, tries: int) -> bool:
        out_of = self._taps[1 - side]
        # A router changes nothing from the addresses on.
        start = _VIRTIO.size + (22 if ':' in self._ends[0].vm.address else 26)
        for _ in range(tries):
            os.write(self._taps[side], frame)
            while select.select([out_of], [], [], 0.5)[0]:
                if os.read(out_of, 2048)[start:] == frame[start:]:
                    return True
        return False

    def usual_cost_us(self) -> float:
        """The median leaves out the daemons' work, but not the probes'."""
        return statistics.median(self.cost_us(10) for _ in range(5))

    def cost_us(self, bursts: int) -> float:
        """Return the time to write a frame, carry it and read it."""
        (into, out_of), frame = self._taps, self._frame
        buffer, size = [bytearray(2048)], len(frame)
        start = time.perf_counter()
        for _ in range(bursts):
            for _ in range(_BURST):
                os.write(into, frame)
            left = _BURST
            while left:
                try:
                    left -= os.readv(out_of, buffer) == size
                except BlockingIOError:
                    if not select.select([out_of], [], [], 10)[0]:
                        raise figures.CannotMeasureError(
                            f'{left} of {_BURST} frames were lost'
                        ) from None
        return (time.perf_counter() - start) / (bursts * _BURST) * 1e6


def _opened(end: paths.End) -> int:
    assert isinstance(end.vm, tap_guest.TapGuest)
    return _open_once(end.vm, end.host)


_open_once = functools.cache(tap_guest.TapGuest.open)


def _sum(data: bytes) -> int:
    return sum(word for (word,) in _U16.iter_unpack(data)) % 0xFFFF or 0xFFFF
