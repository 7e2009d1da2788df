# SPDX-License-Identifier: Apache-2.0
"""Sends frames through a hybrid port's bridge, and says what came out."""

import concurrent.futures
import contextlib
import ctypes
import itertools
import socket
import struct

from os_vif_internalport import waiting
from os_vif_internalport.bench.lab.sandbox import programs

PATIENCE_S = 120

_ALL_PROTOCOLS = 3
# No firewall stops ARP, so this shows that all before it is through.
_END = bytes.fromhex('020000000000 020000000002 0806') + bytes(46)
_MARKS = itertools.count()
_SO_ATTACH_FILTER, _SO_RCVBUFFORCE = 26, 33


class End:
    """The far end of the veth that stands for a tap, or of a qvb.

    Ends of one lane send to a MAC address of their own, and hear no other. So
    several CPUs can use one port at a time.
    """

    def __init__(self, device, lane=None):
        self._lane = lane
        self._socket = end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        if lane is not None:
            _hear_only(end, lane)
        end.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 24)
        end.bind((device, _ALL_PROTOCOLS))
        end.settimeout(1)

    def send(self, frames, sink):
        """Return what the sink hears meanwhile. Stay on one CPU for that."""
        for frame in frames:
            self._put(frame)
        heard = []
        # A device sends nothing for a moment, when it gets a qdisc.
        for _ in range(PATIENCE_S):
            end = _END + next(_MARKS).to_bytes(8, 'big')
            self._put(end)
            with contextlib.suppress(socket.timeout):
                while (frame := sink._socket.recv(4096))[6:] != end[6:]:
                    if frame[6:12] != end[6:12]:
                        heard.append(frame)
                return heard
        raise AssertionError('the port passes no ARP')

    def close(self):
        self._socket.close()

    def _put(self, frame):
        if self._lane is not None:
            frame = frame[:5] + bytes([self._lane]) + frame[6:]
        self._socket.send(frame)


def close(ends):
    # Each takes a grace period of the kernel's.
    with concurrent.futures.ThreadPoolExecutor(32) as threads:
        threads.map(End.close, ends)


def add_bridge(short_id):
    programs.ip(
        f'link add qbr{short_id} up type bridge ageing_time 0 mcast_snooping 0'
    )


def add_veth(prefix, short_id, group=0):
    """Put a tap or a qvb in its bridge, and return the name of its far end."""
    near, far = prefix + short_id, prefix[0] + short_id
    programs.ip(
        f'link add {near} up master qbr{short_id} group {group} type veth '
        f'peer name {far}',
        f'link set {far} up',
    )
    await_forwarding(near)
    return far


def await_forwarding(device):
    def forwards():
        # The kernel notices a carrier at once only if it is asked.
        programs.run('ip', 'link', 'show', device)
        state = programs.run('bridge', 'link', 'show', 'dev', device)
        return 'forwarding' in state

    if not waiting.until(forwards, PATIENCE_S, 0.02):
        raise AssertionError(f'the bridge does not forward at {device}')


def _hear_only(end, lane):
    # The destination's last four bytes: all of the frame if they are the lane.
    code = [(0x20, 0, 0, 2), (0x15, 0, 1, lane), (6, 0, 0, 4096), (6, 0, 0, 0)]
    packed = b''.join(struct.pack('HBBI', *each) for each in code)
    buffer = ctypes.create_string_buffer(packed)
    program = struct.pack('HP', len(code), ctypes.addressof(buffer))
    end.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
