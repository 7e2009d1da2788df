# SPDX-License-Identifier: Apache-2.0
"""Plugs and unplugs a port, under its lock."""

from __future__ import annotations

import dataclasses

from oslo_log import log as logging

from os_vif_internalport import exception
from os_vif_internalport.contract import verdict
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import old_guards
from os_vif_internalport.wiring import admission
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import plan
from os_vif_internalport.wiring import steps
from os_vif_internalport.wiring import suitability
from os_vif_internalport.wiring import wanted as wanted_

LOG = logging.getLogger(__name__)

Kind = identity.Kind


def plug(host: host_.Host, wanted: wanted_.Wanted) -> None:
    port, link_type = wanted.port, wanted.kind_if_new
    with host.lock(port.qvb):
        old_guards.retire(host)
        now = observed.observe(host, port)
        _refuse_conflicts(now)
        if now.converting_to and now.has_guest:
            # Finishing takes Neutron's agent, which may be down.
            LOG.warning(
                'Port %(id)s is half converted, and was left as it is. Run '
                '"internalport convert --to %(kind)s --port %(id)s".',
                {'id': port.port_id, 'kind': now.converting_to},
            )
            return
        if now.converting_to:
            # With no guest to keep running, start afresh, as in a hard reboot.
            steps.take(host, port, plan.unplug(now, link_type))
            now = observed.observe(host, port)
        kind = _prepare(host, now, wanted)
        todo = plan.plug(now, dataclasses.replace(wanted, kind_if_new=kind))
        todo += plan.remember(now, kind, link_type)
        admitted = admission.before(now, todo)
        if admitted != todo and _is_behind_a_firewall(host, wanted):
            todo = admitted
        try:
            steps.take(host, port, todo)
        except exception.WouldBeOpen as reason:
            # The guest runs, so Nova must not put it in ERROR.
            LOG.error('Port %s stays cut off, as %s', port.port_id, reason)
        except exception.Timeout:
            # Undoing would only wait as long again. What is there is down,
            # and the next plug or unplug finishes it.
            raise
        except exception.HostError:
            if now.is_absent:
                _undo(host, wanted)
            raise


def unplug(host: host_.Host, port: identity.Identity, link_type: Kind) -> None:
    with host.lock(port.qvb):
        now = observed.observe(host, port)
        steps.take(host, port, plan.unplug(now, link_type))
        _refuse_conflicts(now)


def _prepare(
    host: host_.Host, now: observed.Observed, wanted: wanted_.Wanted
) -> Kind:
    """Make the host safe for the port. Return the kind that it is to have."""
    reason = _guard(host) if wanted.awaits_agent else None
    if (now.kind or wanted.kind_if_new) is Kind.VETH:
        return Kind.VETH
    reason = suitability.isolate_the_host() or reason
    if now.kind:
        # Only a conversion may change it, and the watcher sees to that.
        return now.kind
    if wanted.awaits_agent:
        reason = reason or suitability.of_port(now)
        reason = reason or suitability.of_host(host, now.port.ovs_bridge)
    else:
        reason = reason or suitability.of_host(host, None)
    if reason:
        LOG.info('Port %s gets a veth, as %s', now.port.port_id, reason.text)
    return Kind.VETH if reason else Kind.INTERNAL


def _guard(host: host_.Host) -> suitability.Reason | None:
    try:
        host.firewall.guard()
    except OSError as error:
        LOG.warning('A port without rules is open: %s', error.strerror)
        return suitability.unseen(error.strerror)
    return None


def _is_behind_a_firewall(host: host_.Host, wanted: wanted_.Wanted) -> bool:
    """Without Nova, os-vif may be used on a host that has no Neutron."""
    return wanted.awaits_agent or host.firewall.read().layout not in (
        verdict.Layout.MISSING,
        verdict.Layout.UNKNOWN,
    )


def _undo(host: host_.Host, wanted: wanted_.Wanted) -> None:
    try:
        now = observed.observe(host, wanted.port)
        steps.take(host, now.port, plan.unplug(now, wanted.kind_if_new))
    except exception.HostError:
        LOG.exception('Port %s: could not undo the plug', wanted.port.port_id)


def _refuse_conflicts(now: observed.Observed) -> None:
    if now.conflicts:
        raise exception.Conflict(
            f'{"; ".join(now.conflicts)}. It was left as it is'
        )
