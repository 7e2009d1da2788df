# SPDX-License-Identifier: Apache-2.0
"""Stock's rules and our index, as the rest of the host sees them."""

from __future__ import annotations

from os_vif_internalport.contract import backend
from os_vif_internalport.contract import view
from os_vif_internalport.iptables import live
from os_vif_internalport.iptables.audit import auditor
from os_vif_internalport.iptables.audit import snapshot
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
            saved, ipsets = live.save()
        except OSError as error:
            return view.Blind(str(error.strerror))
        sees_bridges = {
            version: sysctls.filters_bridges(program)
            for version, program in snapshot.PROGRAMS.items()
        }
        return auditor.Iptables(
            snapshot.read(dict(saved), ipsets, sees_bridges)
        )

    def guard(self, timeout_s: float) -> bool:
        with locks.hold('guard', timeout_s):
            return live.place_guard()

    def lift_guard(self, timeout_s: float) -> None:
        with locks.hold('guard', timeout_s):
            live.lift_guard()
