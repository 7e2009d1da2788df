# SPDX-License-Identifier: Apache-2.0
"""The flows of a bridge of Open vSwitch, and news of their changing."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import socket
import struct

from os_vif_internalport.kernel import descriptors
from os_vif_internalport.kernel import privileged

_BRIDGE = re.compile(r'\w[\w.-]{0,14}', re.ASCII)
_TIMEOUT_S = 10
# News may come faster than we read it.
_MOST_READS = 100

# OpenFlow 1.0, in which every Open vSwitch has Nicira's flow monitor.
_HEADER = struct.Struct('!BBH4x')
_HELLO, _ERROR, _ECHO, _ECHO_REPLY, _REQUEST, _REPLY = 0, 1, 2, 3, 16, 17
_VENDOR, _NICIRA, _FLOW_MONITOR = 0xFFFF, 0x2320, 2
_ADDED_DELETED_MODIFIED, _ANY_PORT, _ANY_TABLE = 0xE, 0xFFFF, 0xFF
_OF_MONITOR = struct.pack('!H2xII4x', _VENDOR, _NICIRA, _FLOW_MONITOR)
_MONITOR = _OF_MONITOR + struct.pack(
    '!4xHH2xB5x', _ADDED_DELETED_MODIFIED, _ANY_PORT, _ANY_TABLE
)
# A flow's news: its length, its hard time-out and its table.
_UPDATE = struct.Struct('!H8xH2xB9x')
_LEARNED = 20


def flows(bridge: str, ovsdb_connection: str, *match: str) -> str:
    return privileged.run(
        *('ovs-ofctl', f'--timeout={_TIMEOUT_S}', '--no-names', '--no-stats'),
        *('--protocols=OpenFlow10,OpenFlow13', 'dump-flows'),
        f'unix:{_socket_of(bridge, ovsdb_connection)}',
        *match,
    )


class News:
    """Of a bridge's flows, from the moment that it is made.

    It leaves out the MAC addresses that br-tun learns, of which a tenant can
    make any number.
    """

    def __init__(self, bridge: str, ovsdb_connection: str) -> None:
        self._switch = descriptors.socket_aside(socket.socket(socket.AF_UNIX))
        self._unread = b''
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self._switch.settimeout(_TIMEOUT_S)
            self._switch.connect(_socket_of(bridge, ovsdb_connection))
            self._send(_HELLO)
            self._send(_REQUEST, _MONITOR)
            kinds: set[int] = set()
            while _REPLY not in kinds:
                kinds = {kind for kind, _ in self._receive()}
                if _ERROR in kinds:
                    raise OSError(errno.EPROTO, 'it refuses OpenFlow 1.0')
            self._switch.setblocking(False)
            undo.pop_all()

    def has_come(self) -> bool:
        """Since the last call. Raise OSError once no more can."""
        found = False
        with contextlib.suppress(BlockingIOError):
            for _ in range(_MOST_READS):
                for kind, body in self._receive():
                    if kind == _ECHO:
                        self._send(_ECHO_REPLY, body)
                    else:
                        found |= kind != _REPLY or not _is_learned(body)
            return True
        return found

    def close(self) -> None:
        self._switch.close()

    def _send(self, kind: int, body: bytes = b'') -> None:
        length = _HEADER.size + len(body)
        self._switch.sendall(_HEADER.pack(1, kind, length) + body)

    def _receive(self) -> list[tuple[int, bytes]]:
        if not (more := self._switch.recv(1 << 16)):
            raise OSError(errno.ECONNRESET, 'ovs-vswitchd has hung up')
        data, at, found = self._unread + more, 0, []
        while at + _HEADER.size <= len(data):
            _, kind, length = _HEADER.unpack_from(data, at)
            if at + length > len(data):
                break
            found.append((kind, data[at + _HEADER.size : at + length]))
            at += max(length, _HEADER.size)
        self._unread = data[at:]
        return found


def _is_learned(reply: bytes) -> bool:
    at = len(_OF_MONITOR)
    while at + _UPDATE.size <= len(reply):
        length, hard_timeout, table = _UPDATE.unpack_from(reply, at)
        if length < _UPDATE.size or table != _LEARNED or not hard_timeout:
            return False
        at += length
    return at == len(reply)


def _socket_of(bridge: str, ovsdb_connection: str) -> str:
    if not _BRIDGE.fullmatch(bridge):
        raise OSError(errno.EPERM, f'{bridge!r} cannot name a bridge')
    folder = os.environ.get('OVS_RUNDIR', '/var/run/openvswitch')
    # A bridge's socket lies beside the database's.
    if ovsdb_connection.startswith('unix:/'):
        folder = ovsdb_connection.removeprefix('unix:').rpartition('/')[0]
    return f'{folder}/{bridge}.mgmt'
