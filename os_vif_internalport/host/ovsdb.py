# SPDX-License-Identifier: Apache-2.0
"""A connection to OVSDB that is never stale and never waits for ever."""

from __future__ import annotations

from collections.abc import Callable
import threading
import time
from typing import Any
from typing import Protocol
from typing import TypeVar
import uuid

from ovs.db import idl
from ovsdbapp import exceptions as ovsdbapp_exceptions
from ovsdbapp.backend.ovs_idl import command
from ovsdbapp.backend.ovs_idl import connection
from ovsdbapp.backend.ovs_idl import idlutils
from ovsdbapp.backend.ovs_idl import transaction
from ovsdbapp.backend.ovs_idl import vlog
from ovsdbapp.schema.open_vswitch import impl_idl

from os_vif_internalport import exception
from os_vif_internalport.host import ovsdb_rpc

T = TypeVar('T')

# Only what we use. In particular not the statistics, which ovs-vswitchd
# rewrites for every interface every five seconds.
COLUMNS = {
    'Open_vSwitch': 'bridges cur_cfg external_ids next_cfg other_config '
    'ovs_version',
    'Bridge': 'controller datapath_id datapath_type name ports',
    'Controller': 'is_connected',
    'Port': 'external_ids interfaces name other_config qos tag trunks '
    'vlan_mode',
    'Interface': 'error external_ids ingress_policing_burst '
    'ingress_policing_rate mtu_request name ofport ofport_request '
    'other_config type',
    'QoS': 'external_ids queues type',
    'Queue': 'external_ids',
}

# The key of external_ids by which Api.find looks up a table's rows.
_ID_KEYS = {'Interface': 'iface-id', 'QoS': 'id'}

_RECONNECT_MS = 1000


class Database(Protocol):
    """A replica or a copy, for those who only walk it from its root."""

    @property
    def root(self) -> Any: ...


class _Replica(connection.OvsdbIdl):  # type: ignore[misc]
    """Our copy of the database, with an index and ovs-vswitchd's progress."""

    def __init__(
        self, address: str, schema: Any, listeners: set[Callable[[], None]]
    ) -> None:
        helper = idlutils.create_schema_helper(schema)
        for table, columns in COLUMNS.items():
            helper.register_columns(table, columns.split())
        super().__init__(address, helper)
        # The default backs off to 8 s, and would fail a plug that comes well
        # after ovsdb-server is back.
        self._session.reconnect.set_backoff(_RECONNECT_MS, _RECONNECT_MS)
        self.ids: dict[uuid.UUID, str | None] = {}
        self._listeners = listeners
        self.cur_cfg = 0
        self.progress = threading.Condition()

    def notify(self, event: str, row: Any, updates: Any = None) -> None:
        table = row._table.name
        if table in ('Interface', 'Port') or _is_new_setting(table, updates):
            for listener in tuple(self._listeners):
                listener()
        if event == idl.ROW_DELETE:
            self.ids.pop(row.uuid, None)
        elif table in _ID_KEYS:
            self.ids[row.uuid] = row.external_ids.get(_ID_KEYS[table])
        elif table == 'Open_vSwitch':
            with self.progress:
                self.cur_cfg = row.cur_cfg
                self.progress.notify_all()


class Api(impl_idl.OvsdbIdl):  # type: ignore[misc]
    """ovsdbapp's commands, for use inside ``Ovsdb.read`` and ``write``."""

    # ovsdbapp keeps one connection for a whole class, and the stock plugin
    # has its own in this process. This makes it a plain attribute.
    ovsdb_connection: Any = None

    @property
    def root(self) -> Any:
        """The one row of the Open_vSwitch table."""
        for row in self.tables['Open_vSwitch'].rows.values():
            return row
        raise is_empty()

    def named(self, table: str, name: str) -> Any:
        return idlutils.row_by_value(self.idl, table, 'name', name, None)

    def find(self, table: str, id_: str) -> list[Any]:
        """Return the rows that have this id in their external_ids."""
        rows = self.tables[table].rows
        return [
            rows[key]
            for key, value in self.idl.ids.items()
            if value == id_ and key in rows
        ]


class _Exchange(command.BaseCommand):  # type: ignore[misc]
    """Makes a change, and looks at the replica once the server has replied."""

    def __init__(
        self,
        api: Api,
        change: Callable[[Api, Any], None],
        look: Callable[[Api], Any],
    ) -> None:
        super().__init__(api)
        self._change = change
        self._look = look

    def run_idl(self, txn: Any) -> None:
        txn.expected_ifaces = set()  # add_port records its rows here.
        # An empty transaction would never reach the server.
        self.api.root.delkey('external_ids', 'internalport-never-set')
        self._change(self.api, txn)

    def post_commit(self, txn: Any) -> None:
        self.result = self._look(self.api)


class Ovsdb:
    """Connects on first use. Each call takes at most the time-out."""

    def __init__(self, address: str, timeout_s: float) -> None:
        self._address = address
        self._timeout_s = timeout_s
        self._connecting = threading.Lock()
        self._api: Api | None = None
        #: Once connected, its thread calls these when a port's row or the
        #: switch's settings change.
        self.listeners: set[Callable[[], None]] = set()

    def read(self, look: Callable[[Api], T]) -> T:
        """Return what ``look`` sees in the database as it is now.

        The replica alone would not do: it may lag behind the process that
        held the port's lock before us, and it outlives a dead server. The
        server sends all updates before any reply, so we ask for a change
        that changes nothing.
        """
        return self._exchange(_change_nothing, look, self._deadline())

    def write(self, change: Callable[[Api, Any], None]) -> None:
        """Commit one transaction, and wait until ovs-vswitchd has acted."""

        def announced(api: Api, txn: Any) -> None:
            api.root.increment('next_cfg')
            change(api, txn)

        self._await_vswitchd(announced)

    def tidy(self, change: Callable[[Api, Any], None]) -> None:
        """Commit a transaction that gives ovs-vswitchd nothing to do."""
        self._exchange(change, lambda api: None, self._deadline())

    def ping(self) -> None:
        """Raise unless both ovsdb-server and ovs-vswitchd answer."""
        self.write(_change_nothing)

    def settle(self) -> None:
        """Wait until ovs-vswitchd has acted on all that was committed."""
        self._await_vswitchd(_change_nothing)

    def _await_vswitchd(self, change: Callable[[Api, Any], None]) -> None:
        # ovsdbapp would wait in the connection's thread, holding up every
        # other port, and would only log a time-out.
        deadline = self._deadline()
        replica, next_cfg = self._exchange(
            change, lambda api: (api.idl, api.root.next_cfg), deadline
        )
        with replica.progress:
            if not replica.progress.wait_for(
                lambda: replica.cur_cfg >= next_cfg, _left(deadline)
            ):
                raise exception.Timeout(
                    'ovs-vswitchd did not apply the changes in OVSDB within '
                    f'{self._timeout_s:g} s: is it running?'
                )

    def _exchange(
        self,
        change: Callable[[Api, Any], None],
        look: Callable[[Api], T],
        deadline: float,
    ) -> T:
        api = self._connect(deadline)
        txn = transaction.Transaction(
            api,
            api.ovsdb_connection,
            _left(deadline),
            check_error=True,
            log_errors=False,
        )
        exchange = txn.add(_Exchange(api, change, look))
        try:
            txn.commit()
        except ovsdbapp_exceptions.TimeoutException as error:
            raise no_answer(self._address, self._timeout_s) from error
        except RuntimeError as error:
            raise exception.HostError(str(error)) from error
        result: T = exchange.result
        return result

    def _connect(self, deadline: float) -> Api:
        if not self._connecting.acquire(timeout=_left(deadline)):
            raise no_answer(self._address, self._timeout_s)
        try:
            if self._api is None:
                vlog.use_python_logger()
                schema = ovsdb_rpc.ask(self._address, deadline, 'get_schema')
                if not schema:
                    raise no_answer(self._address, self._timeout_s)
                replica = _Replica(self._address, schema, self.listeners)
                try:
                    self._api = Api(
                        connection.Connection(replica, _left(deadline))
                    )
                except ovsdbapp_exceptions.OvsdbConnectionUnavailable as error:
                    replica.close()
                    raise no_answer(self._address, self._timeout_s) from error
                self._api.ovsdb_connection.timeout = self._timeout_s
            return self._api
        finally:
            self._connecting.release()

    def _deadline(self) -> float:
        return time.monotonic() + self._timeout_s


def no_answer(address: str, timeout_s: float) -> exception.Timeout:
    return exception.Timeout(
        f'OVSDB at {address} did not answer within {timeout_s:g} s: is '
        'ovsdb-server running?'
    )


def is_empty() -> exception.HostError:
    return exception.HostError(
        'OVSDB is empty: "ovs-vsctl init" has not been run'
    )


def _is_new_setting(table: str, updates: Any) -> bool:
    """``updates`` has only the columns that have changed."""
    return table == 'Open_vSwitch' and hasattr(updates, 'other_config')


def _change_nothing(api: Api, txn: Any) -> None:
    pass


def _left(deadline: float) -> float:
    # To ovsdbapp, no time left would mean no limit.
    return max(deadline - time.monotonic(), 0.001)
