# SPDX-License-Identifier: Apache-2.0
"""Neutron's Open vSwitch agent, as far as OVSDB shows it."""

from collections.abc import Callable
import time

from os_vif_internalport import exception
from os_vif_internalport import waiting
from os_vif_internalport.host import ovsdb
from os_vif_internalport.host import rows

_POLL_S = 0.05
# The agent can skip the probe as it can any new port, and would not return.
_ADD_AGAIN_S = 8

# The agent moves a stray port to the dead VLAN only from another VLAN. The
# probe's device stays down, so it does not matter who else uses this one.
_PROBE_VLAN = rows.DEAD_VLAN - 1


def catch_up(
    db: ovsdb.Ovsdb,
    beside: rows.Row,
    probe_name: str,
    probe_id: str,
    timeout_s: float,
    is_over: Callable[[], bool] = lambda: False,
) -> None:
    """Return once the agent has taken up all earlier changes to its ports.

    We add a port that Neutron has never heard of. The agent takes up changes
    in order, asks the server about this one, and puts it on the dead VLAN.
    """
    probe = rows.NewRow(
        name=probe_name,
        type='internal',
        external_ids={
            'iface-id': probe_id,
            'attached-mac': '02:00:00:00:00:00',
        },
        bridge=beside.bridge,
        datapath_type=beside.datapath_type,
    )

    def add(api: ovsdb.Api, txn: object) -> None:
        rows.add(api, txn, probe)
        api.named('Port', probe_name).tag = _PROBE_VLAN

    def answered(api: ovsdb.Api) -> bool:
        return bool(api.lookup('Port', probe_name).tag == [rows.DEAD_VLAN])

    db.write(add)
    deadline = time.monotonic() + timeout_s
    try:
        while True:
            wait_s = min(deadline - time.monotonic(), _ADD_AGAIN_S)
            waiting.until(
                lambda: is_over() or db.read(answered), wait_s, _POLL_S
            )
            if db.read(answered):
                return
            if is_over() or time.monotonic() >= deadline:
                raise exception.AgentSilent(
                    f"Neutron's agent did not answer within {timeout_s:g} s"
                )
            db.write(add)
    finally:
        db.write(lambda api, txn: rows.remove(api, txn, probe_name))
