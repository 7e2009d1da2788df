# SPDX-License-Identifier: Apache-2.0
"""Stock's rules and our index, as the rest of the host sees them."""

from __future__ import annotations

from os_vif_internalport import exception
from os_vif_internalport.contract import backend
from os_vif_internalport.contract import insight as insight_
from os_vif_internalport.contract import view
from os_vif_internalport.iptables import live
from os_vif_internalport.iptables.audit import auditor
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.iptables.inspection import insight as inspection
from os_vif_internalport.kernel import locks
from os_vif_internalport.kernel import sysctls


class Iptables(backend.Backend):
    driver = backend.Driver(
        auditor.DRIVER,
        f'{__package__}.driver.indexed.IndexedHybridFirewallDriver',
        f'{__package__}.driver.rehearsal',
        'every table is indexed, and every port filtered',
    )

    def read(self, beneath: view.View) -> view.View:
        try:
            return auditor.Iptables(_families())
        except OSError as error:
            return view.Blind(str(error.strerror))

    def insight(self) -> insight_.Insight | None:
        try:
            families = _families(with_counts=True)
        except OSError as error:
            raise exception.HostError(str(error.strerror)) from error
        if any(family.prefix for family in families):
            return inspection.Iptables(families)
        return None

    def guard(self, timeout_s: float) -> bool:
        with locks.hold('guard', timeout_s):
            return live.place_guard()

    def lift_guard(self, timeout_s: float) -> None:
        with locks.hold('guard', timeout_s):
            live.lift_guard()


def _families(with_counts: bool = False) -> tuple[snapshot.Family, ...]:
    saved, ipsets = live.save(with_counts)
    sees_bridges = {
        version: sysctls.filters_bridges(program)
        for version, program in snapshot.PROGRAMS.items()
    }
    return snapshot.read(dict(saved), ipsets, sees_bridges)
