# SPDX-License-Identifier: Apache-2.0
"""Reconnects every port that needs it, hundreds at once if OVS remade them."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence
import contextlib
import dataclasses

from oslo_log import log as logging

from os_vif_internalport import exception
from os_vif_internalport.host import host as host_
from os_vif_internalport.kernel import devices
from os_vif_internalport.wiring import admission
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import repair_plan
from os_vif_internalport.wiring import steps
from os_vif_internalport.wiring import survey

LOG = logging.getLogger(__name__)

# Each lock is a file descriptor, of which a process may have only 1024.
_BATCH = 200


@dataclasses.dataclass
class Outcome:
    """Ports' ids. A busy port is being plugged, unplugged or converted."""

    rewired: list[str] = dataclasses.field(default_factory=list)
    busy: list[str] = dataclasses.field(default_factory=list)
    failed: dict[str, str] = dataclasses.field(default_factory=dict)


def run(
    host: host_.Host, is_due: Callable[[observed.Observed], bool] = bool
) -> Outcome:
    outcome = Outcome()
    broken = [
        now
        for now in survey.survey(host)
        if repair_plan.wire(now) and is_due(now)
    ]
    if not all(map(repair_plan.is_only_recreated, broken)):
        # If ovs-vswitchd is away, wait for it without holding any lock. Once
        # it is back, most of these will need no more than the others.
        host.ovsdb.ping()
    ports = [now.port for now in broken]
    for start in range(0, len(ports), _BATCH):
        _reconnect_together(host, ports[start : start + _BATCH], outcome)

    done = {*outcome.rewired, *outcome.failed}
    for port in (port for port in ports if port.port_id not in done):
        try:
            if _reconnect(host, port):
                outcome.rewired.append(port.port_id)
        except exception.Busy:
            outcome.busy.append(port.port_id)
        except exception.HostError as error:
            outcome.failed[port.port_id] = str(error)
    return outcome


def _reconnect_together(
    host: host_.Host, ports: Sequence[identity.Identity], outcome: Outcome
) -> None:
    with contextlib.ExitStack() as locks:
        locked = set()
        for port in ports:
            with contextlib.suppress(exception.Busy):
                locks.enter_context(host.lock_if_free(port.qvb))
                locked.add(port)
        # What was seen before the lock was held may be over by now.
        due = [
            now
            for now in (survey.survey(host) if locked else ())
            if now.port in locked and repair_plan.is_only_recreated(now)
        ]
        running = [now.port for now in due if now.has_guest]
        refused = admission.refusals(host, running) if running else {}
        outcome.failed |= {port.port_id: refused[port] for port in refused}
        admitted = [now.port for now in due if now.port not in refused]
        try:
            devices.reconnect({p.qvb: p.linux_bridge for p in admitted})
        except OSError as error:
            LOG.info('Rewiring one port at a time, after: %s', error)
        else:
            outcome.rewired += [port.port_id for port in admitted]


def _reconnect(host: host_.Host, port: identity.Identity) -> bool:
    with host.lock_if_free(port.qvb):
        now = observed.observe(host, port)
        todo = admission.before(now, repair_plan.wire(now))
        steps.take(host, port, todo)
    return bool(todo)
