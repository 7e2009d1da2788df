# SPDX-License-Identifier: Apache-2.0
"""Usage: tap_counter.py MARK

Counts the UDP packets that this host hands to its guests, of those whose
payload starts with the four characters of MARK. For each line of input, it
prints the counts so far as JSON: [[TAP, ADDRESS, PORT, COUNT], ...].

It listens on every device at once, so it sees a tap's first packet, however
often the tap is made anew. It needs only the standard library, and so starts
quickly in the lab VM too.
"""

import collections
import contextlib
import ctypes
import json
import select
import socket
import struct
import sys

_ETH_P_ALL, _ETH_P_IP = 0x0003, 0x0800
_SO_ATTACH_FILTER, _SO_RCVBUFFORCE = 26, 33
_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_RTMGRP_LINK = 1
_BUFFER_BYTES = 1 << 26

# Classic BPF: its opcodes, and where it finds a packet's metadata.
_LOAD = {1: 0x30, 4: 0x20}
_JUMP_IF_EQUAL, _RETURN = 0x15, 0x06
_PROTOCOL, _PACKET_TYPE = 0xFFFFF000, 0xFFFFF004

# An IPv4 header without options, and UDP's: the destination and its port.
_HEADERS = struct.Struct('!16x4s2xH4x')
# A netlink message about a link: its index, and its first attribute, the name.
_LINK_NEWS = struct.Struct('20xi8xH2x')

_libc = ctypes.CDLL(None)


def _keep_only(packets, mark):
    conditions = [
        (4, _PACKET_TYPE, socket.PACKET_OUTGOING),
        (4, _PROTOCOL, _ETH_P_IP),
        (1, 9, socket.IPPROTO_UDP),
        (4, _HEADERS.size, int.from_bytes(mark, 'big')),
    ]
    program = []
    for number, (size, offset, value) in enumerate(conditions, 1):
        to_refusal = 2 * (len(conditions) - number) + 1
        program.append((_LOAD[size], 0, 0, offset))
        program.append((_JUMP_IF_EQUAL, 0, to_refusal, value))
    program += [(_RETURN, 0, 0, _HEADERS.size), (_RETURN, 0, 0, 0)]
    code = ctypes.create_string_buffer(
        b''.join(struct.pack('HBBI', *each) for each in program)
    )
    packets.setsockopt(
        socket.SOL_SOCKET,
        _SO_ATTACH_FILTER,
        struct.pack('HP', len(program), ctypes.addressof(code)),
    )


class Counter:
    def __init__(self, mark):
        self._news = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
        self._packets = socket.socket(
            socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ETH_P_ALL)
        )
        for each in (self._news, self._packets):
            each.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER_BYTES)
            each.setblocking(False)
        self._news.bind((0, _RTMGRP_LINK))
        self._names = dict(socket.if_nameindex())
        self._counts = collections.Counter()
        _keep_only(self._packets, mark)
        # What came before the filter is not ours.
        self.catch_up()
        self._counts.clear()
        self._missed()

    def catch_up(self):
        # Python's recvfrom() names the device, and so loses one that has gone.
        headers = ctypes.create_string_buffer(_HEADERS.size)
        origin = ctypes.create_string_buffer(20)
        size = ctypes.byref(ctypes.c_uint(len(origin)))
        call = (self._packets.fileno(), headers, len(headers), 0, origin, size)
        while _libc.recvfrom(*call) >= 0:
            [index] = struct.unpack_from('4xi', origin)
            self._counts[(index, *_HEADERS.unpack(headers))] += 1

        with contextlib.suppress(BlockingIOError):
            while True:
                message = self._news.recv(1 << 16)
                index, length = _LINK_NEWS.unpack_from(message)
                name = message[_LINK_NEWS.size :][: length - 5]
                self._names[index] = name.decode()

    def report(self):
        if missed := self._missed():
            sys.exit(f'the counter missed {missed} packets')
        return [
            (self._names[index], socket.inet_ntoa(address), port, count)
            for (index, address, port), count in self._counts.items()
            if self._names[index].startswith('tap')
        ]

    def _missed(self):
        totals = self._packets.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)
        return struct.unpack('II', totals)[1]


def main(mark):
    counter = Counter(mark.encode())
    while True:
        # The packets can wait, and a wake-up for each would load the host.
        is_asked = select.select([sys.stdin], [], [], 1)[0]
        counter.catch_up()
        if is_asked:
            if not sys.stdin.readline():
                return
            print(json.dumps(counter.report()), flush=True)


if __name__ == '__main__':
    main(*sys.argv[1:])
