# SPDX-License-Identifier: Apache-2.0
"""One look at the whole of OVSDB, without a replica.

A replica of 500 ports takes most of a second to build. This asks once, and its
rows have the attributes of a replica's.
"""

from __future__ import annotations

from collections.abc import Mapping
import time
import types
from typing import Any

from os_vif_internalport.host import ovsdb
from os_vif_internalport.host import ovsdb_rpc

# OVSDB spells a set of one as that one, so these have to be known.
_SETS = frozenset(
    ('bridges', 'controller', 'datapath_id', 'error', 'interfaces')
    + ('mtu_request', 'ofport', 'ofport_request', 'ovs_version', 'ports')
    + ('qos', 'tag', 'trunks', 'vlan_mode')
)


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
    deadline = time.monotonic() + timeout_s
    if not (found := ovsdb_rpc.ask(address, deadline, 'transact', *selects)):
        raise ovsdb.no_answer(address, timeout_s)
    return Copy(found)
