# SPDX-License-Identifier: Apache-2.0
"""Rewires every port that needs it, hundreds at a time if OVS remade them."""

from collections.abc import Callable
from collections.abc import Sequence
import contextlib
import dataclasses

from oslo_log import log as logging

from os_vif_internalport import exception
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import iptables
from os_vif_internalport.host import links
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import mending
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import reconcile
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
    host: host_.Host,
    is_due: Callable[[observed.Observed], bool],
    *,
    expects_firewall: bool = False,
) -> Outcome:
    outcome = Outcome()
    broken = [
        now
        for now in survey.survey(host)
        if mending.rewire(now) and is_due(now)
    ]
    if not broken:
        return outcome
    if not all(map(mending.is_only_recreated, broken)):
        # If ovs-vswitchd is away, wait for it without holding any lock. Once
        # it is back, most of these will need no more than the others.
        host.ovsdb.ping()
    firewall = iptables.read()
    ports = [now.port for now in broken]
    if expects_firewall and firewall.unseen_because:
        cause = "Neutron's firewall has gone, so it would be open"
        outcome.failed = {port.port_id: cause for port in ports}
        return outcome
    safe = [port for port in ports if not firewall.lacks_rules_for(port.tap)]
    for start in range(0, len(safe), _BATCH):
        outcome.rewired += _reconnect(host, safe[start : start + _BATCH])

    done = set(outcome.rewired)
    for port in (port for port in ports if port.port_id not in done):
        try:
            if _rewire(host, port, firewall):
                outcome.rewired.append(port.port_id)
        except exception.Busy:
            outcome.busy.append(port.port_id)
        except exception.HostError as error:
            outcome.failed[port.port_id] = str(error)
    return outcome


def _reconnect(
    host: host_.Host, ports: Sequence[identity.Identity]
) -> list[str]:
    with contextlib.ExitStack() as locks:
        locked = set()
        for port in ports:
            with contextlib.suppress(exception.Busy):
                locks.enter_context(host.lock_if_free(port.qvb))
                locked.add(port)
        if not locked:
            return []
        # What was seen before the lock was held may be over by now.
        due = [
            now.port
            for now in survey.survey(host)
            if now.port in locked and mending.is_only_recreated(now)
        ]
        try:
            links.reconnect({port.qvb: port.linux_bridge for port in due})
        except OSError as error:
            LOG.info('Rewiring one port at a time, after: %s', error)
            return []
    return [port.port_id for port in due]


def _rewire(
    host: host_.Host, port: identity.Identity, firewall: iptables.Firewall
) -> bool:
    with host.lock_if_free(port.qvb):
        todo = mending.rewire_safely(observed.observe(host, port), firewall)
        reconcile.take(host, port, todo)
    return bool(todo)
