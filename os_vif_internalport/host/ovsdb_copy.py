# SPDX-License-Identifier: Apache-2.0
"""One look at the whole of OVSDB, without a replica.

python-ovs parses JSON a character at a time, in Python, and a replica of 500
ports takes most of a second to build. This asks once, and has the standard
library parse the answer. Its rows have the attributes of a replica's.
"""

from __future__ import annotations

from collections.abc import Mapping
import contextlib
import errno
import json
import time
import types
from typing import Any

from ovs import poller
from ovs import stream

from os_vif_internalport.host import ovsdb

# OVSDB spells a set of one as that one, so these have to be known.
_SETS = frozenset(
    ('bridges', 'controller', 'datapath_id', 'error', 'interfaces')
    + ('mtu_request', 'ofport', 'ofport_request', 'ovs_version', 'ports')
    + ('qos', 'tag', 'trunks', 'vlan_mode')
)
_RETRY_S = 0.2


class Copy:
    def __init__(self, selections: list[Any]) -> None:
        self._rows = {
            row['_uuid'][1]: types.SimpleNamespace()
            for selection in selections
            for row in selection['rows']
        }
        for selection in selections:
            for row in selection['rows']:
                made = vars(self._rows[row.pop('_uuid')[1]])
                for column, value in row.items():
                    made[column] = self._decoded(value, column in _SETS)
        self._roots = selections[0]['rows']
        self._first = next(iter(self._rows.values()), None)

    @property
    def root(self) -> Any:
        """The one row of the Open_vSwitch table."""
        if not self._roots:
            raise ovsdb.is_empty()
        return self._first

    def _decoded(self, value: Any, is_set: bool = False) -> Any:
        kind, content = value if isinstance(value, list) else (None, value)
        if kind == 'set':
            return [*map(self._decoded, content)]
        if kind == 'map':
            return {key: self._decoded(each) for key, each in content}
        atom = self._rows[content] if kind == 'uuid' else content
        return [atom] if is_set else atom


def take(
    address: str, timeout_s: float, tables: Mapping[str, str] = ovsdb.COLUMNS
) -> Copy:
    """``tables`` has the columns of each, and starts with the root's."""
    selects = [
        {'op': 'select', 'table': table, 'where': []}
        | {'columns': ['_uuid', *columns.split()]}
        for table, columns in tables.items()
    ]
    request = {'id': 0, 'method': 'transact', 'params': [ovsdb.NAME, *selects]}
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        for remote in ovsdb.remotes(address):
            with contextlib.suppress(OSError):
                reply = _call(remote, json.dumps(request).encode(), deadline)
                if reply.get('error'):
                    raise ovsdb.is_another_database(address)
                # A slow server may first ask whether we are still there.
                if 'result' in reply:
                    return Copy(reply['result'])
        time.sleep(_RETRY_S)
    raise ovsdb.no_answer(address, timeout_s)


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
