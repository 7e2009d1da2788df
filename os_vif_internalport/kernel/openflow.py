# SPDX-License-Identifier: Apache-2.0
"""The flows of a bridge of Open vSwitch, and news of their changing."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import socket
import struct

from os_vif_internalport.kernel import privileged

_BRIDGE = re.compile(r'\w[\w.-]{0,14}', re.ASCII)
_TIMEOUT_S = 10

# OpenFlow 1.0, in which every Open vSwitch has Nicira's flow monitor.
_HEADER = struct.Struct('!BBH4x')
_HELLO, _ERROR, _ECHO_REPLY, _REQUEST, _REPLY = 0, 1, 3, 16, 17
_VENDOR, _NICIRA, _FLOW_MONITOR = 0xFFFF, 0x2320, 2
_ADDED_DELETED_MODIFIED, _ANY_PORT, _ANY_TABLE = 0xE, 0xFFFF, 0xFF
_MONITOR = struct.pack('!H2xII4x', _VENDOR, _NICIRA, _FLOW_MONITOR)
_MONITOR += struct.pack(
    '!4xHH2xB5x', _ADDED_DELETED_MODIFIED, _ANY_PORT, _ANY_TABLE
)


def flows(bridge: str, ovsdb_connection: str, *match: str) -> str:
    return privileged.run(
        *('ovs-ofctl', f'--timeout={_TIMEOUT_S}', '--no-names', '--no-stats'),
        *('--protocols=OpenFlow10,OpenFlow13', 'dump-flows'),
        f'unix:{_socket_of(bridge, ovsdb_connection)}',
        *match,
    )


class News:
    """Of a bridge's flows, from the moment that it is made."""

    def __init__(self, bridge: str, ovsdb_connection: str) -> None:
        with contextlib.ExitStack() as undo:
            self._switch = undo.enter_context(socket.socket(socket.AF_UNIX))
            self._switch.settimeout(_TIMEOUT_S)
            self._switch.connect(_socket_of(bridge, ovsdb_connection))
            self._send(_HELLO)
            self._send(_REQUEST, _MONITOR)
            self._await_reply()
            self._switch.setblocking(False)
            undo.pop_all()

    def has_come(self) -> bool:
        """Since the last call. Raise OSError once no more can."""
        count = 0
        with contextlib.suppress(BlockingIOError):
            while self._switch.recv(1 << 16):
                count += 1
            raise OSError(errno.ECONNRESET, 'ovs-vswitchd has hung up')
        if count:
            # It may have asked whether we are still there.
            self._send(_ECHO_REPLY)
        return bool(count)

    def close(self) -> None:
        self._switch.close()

    def _send(self, kind: int, body: bytes = b'') -> None:
        length = _HEADER.size + len(body)
        self._switch.sendall(_HEADER.pack(1, kind, length) + body)

    def _await_reply(self) -> None:
        with self._switch.makefile('rb') as answers:
            while len(header := answers.read(_HEADER.size)) == _HEADER.size:
                _, kind, length = _HEADER.unpack(header)
                answers.read(length - _HEADER.size)
                if kind == _REPLY:
                    return
                if kind == _ERROR:
                    break
        raise OSError(errno.EPROTO, 'it refuses OpenFlow 1.0')


def _socket_of(bridge: str, ovsdb_connection: str) -> str:
    if not _BRIDGE.fullmatch(bridge):
        raise OSError(errno.EPERM, f'{bridge!r} cannot name a bridge')
    folder = os.environ.get('OVS_RUNDIR', '/var/run/openvswitch')
    # A bridge's socket lies beside the database's.
    if ovsdb_connection.startswith('unix:/'):
        folder = ovsdb_connection.removeprefix('unix:').rpartition('/')[0]
    return f'{folder}/{bridge}.mgmt'
