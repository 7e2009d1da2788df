# SPDX-License-Identifier: Apache-2.0
"""Takes a port from what it is to what it should be, under its lock."""

from collections.abc import Iterable

from oslo_log import log as logging

from os_vif_internalport import exception
from os_vif_internalport.host import host as host_
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import steps
from os_vif_internalport.wiring import wanted as wanted_

LOG = logging.getLogger(__name__)


def plug(host: host_.Host, wanted: wanted_.Wanted) -> None:
    with host.lock(wanted.port.qvb):
        now = observed.observe(host, wanted.port)
        _refuse_conflicts(now)
        if now.converting_to and now.has_guest:
            # Finishing takes Neutron's agent, which may be down.
            LOG.warning(
                'Port %(id)s is half converted, and was left as it is. Run '
                '"internalport convert --to %(kind)s --port %(id)s".',
                {'id': wanted.port.port_id, 'kind': now.converting_to},
            )
            return
        if now.converting_to:
            # With no guest to keep running, start afresh, as in a hard reboot.
            take(host, wanted.port, plan.unplug(now, wanted.kind_if_new))
            now = observed.observe(host, wanted.port)
        try:
            take(host, wanted.port, plan.plug(now, wanted))
        except exception.Timeout:
            # Undoing would only wait as long again. What is there is down,
            # and the next plug or unplug finishes it.
            raise
        except exception.HostError:
            if now.is_absent:
                _undo(host, wanted)
            raise


def unplug(
    host: host_.Host, port: identity.Identity, link_type: identity.Kind
) -> None:
    with host.lock(port.qvb):
        now = observed.observe(host, port)
        take(host, port, plan.unplug(now, link_type))
        _refuse_conflicts(now)


def take(
    host: host_.Host, port: identity.Identity, todo: Iterable[steps.Step]
) -> None:
    for step in todo:
        LOG.debug('Port %s: %s', port.port_id, step.text)
        step.take(host)


def _undo(host: host_.Host, wanted: wanted_.Wanted) -> None:
    try:
        now = observed.observe(host, wanted.port)
        take(host, wanted.port, plan.unplug(now, wanted.kind_if_new))
    except exception.HostError:
        LOG.exception('Port %s: could not undo the plug', wanted.port.port_id)


def _refuse_conflicts(now: observed.Observed) -> None:
    if now.conflicts:
        raise exception.Conflict(
            f'{"; ".join(now.conflicts)}. It was left as it is'
        )
