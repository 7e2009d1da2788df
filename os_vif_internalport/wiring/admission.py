# SPDX-License-Identifier: Apache-2.0
"""The one rule for connecting a guest that is already running.

A broken link may be all that shields it. So plug, the watcher and ``repair``
each guard the host and audit the port, under the port's lock, and connect it
only if that shows it to be filtered.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Sequence
import contextlib

from os_vif_internalport import exception
from os_vif_internalport.contract import verdict
from os_vif_internalport.host import host as host_
from os_vif_internalport.wiring import identity
from os_vif_internalport.wiring import observed
from os_vif_internalport.wiring import steps


def refusals(
    host: host_.Host, ports: Iterable[identity.Identity]
) -> dict[identity.Identity, str]:
    """Return why each port that must stay cut off must."""
    # If that fails, the audit shows what follows from it.
    with contextlib.suppress(OSError):
        host.firewall.guard()
    firewall = host.firewall.read()
    return {
        port: _refusal(found)
        for port in ports
        if not (found := firewall.judge(port.in_firewall)).is_filtered
    }


def before(
    now: observed.Observed, todo: Sequence[steps.Step]
) -> list[steps.Step]:
    """Put the rule ahead of a plan that would connect a running guest."""
    if not (now.has_guest and any(step.connects for step in todo)):
        return [*todo]

    def admit(host: host_.Host) -> None:
        for reason in refusals(host, [now.port]).values():
            raise exception.WouldBeOpen(reason)

    return [steps.Step(f'see that {now.port.tap} is filtered', admit), *todo]


def _refusal(found: verdict.Verdict) -> str:
    verb = 'would' if found.filtering is verdict.Filtering.OPEN else 'might'
    return f'its guest {verb} be open: {found.reason}'
