# SPDX-License-Identifier: Apache-2.0
"""One request to OVSDB, on a connection of its own.

ovsdbapp's way blocks for ever on a server that is paused. python-ovs parses
JSON a character at a time, so this has the standard library parse the answer.
"""

from __future__ import annotations

import contextlib
import errno
import json
import time
from typing import Any

from ovs import poller
from ovs import stream
from ovsdbapp.backend.ovs_idl import idlutils

from os_vif_internalport import exception

_NAME = 'Open_vSwitch'
_RETRY_S = 0.2


def ask(address: str, deadline: float, method: str, *params: Any) -> Any:
    """Return the result, or None if there is none by the deadline."""
    request = {'id': 0, 'method': method, 'params': [_NAME, *params]}
    while time.monotonic() < deadline:
        for remote in _remotes(address):
            with contextlib.suppress(OSError):
                reply = _call(remote, json.dumps(request).encode(), deadline)
                if reply.get('error'):
                    raise exception.HostError(
                        f'{address} serves no {_NAME} database'
                    )
                # A slow server may first ask whether we are still there.
                if 'result' in reply:
                    return reply['result']
        time.sleep(_RETRY_S)
    return None


def _remotes(address: str) -> list[str]:
    found: list[str] = idlutils.parse_connection(address)
    if not all(map(stream.Stream.is_valid_name, found)):
        raise exception.HostError(
            f'ovsdb_connection is {address!r}, but should be like '
            '"unix:PATH" or "tcp:ADDRESS:PORT"'
        )
    return found


def _call(remote: str, request: bytes, deadline: float) -> Any:
    def left_ms() -> int:
        if time.monotonic() >= deadline:
            raise OSError(errno.ETIMEDOUT, 'no answer')
        return int((deadline - time.monotonic()) * 1000) + 1

    error, server = stream.Stream.open_block(
        stream.Stream.open(remote), left_ms()
    )
    if error:
        raise OSError(error, 'no connection')
    with contextlib.closing(server):
        received = b''
        while True:
            if request and (count := server.send(request)) > 0:
                request = request[count:]
            error, more = server.recv(1 << 20)
            if error != errno.EAGAIN and not more:
                raise OSError(error, 'the connection was lost')
            if more:
                received += more
                if b'}' in more[-2:] and (reply := _whole(received)):
                    return reply
                continue
            wake = poller.Poller()
            server.recv_wait(wake)
            if request:
                server.send_wait(wake)
            wake.timer_wait(left_ms())
            wake.block()


def _whole(received: bytes) -> Any:
    with contextlib.suppress(ValueError):
        return json.JSONDecoder().raw_decode(received.decode())[0]
    return None
