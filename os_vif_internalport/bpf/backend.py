# SPDX-License-Identifier: Apache-2.0
"""The BPF firewall, as the rest of the host sees it."""

from __future__ import annotations

from collections.abc import Iterable

from os_vif_internalport import exception
from os_vif_internalport import names
from os_vif_internalport import waiting
from os_vif_internalport.bpf import leaving
from os_vif_internalport.bpf import options
from os_vif_internalport.bpf.bypass import reading as bypass
from os_vif_internalport.bpf.inspection import attached
from os_vif_internalport.bpf.inspection import auditor
from os_vif_internalport.bpf.inspection import insight
from os_vif_internalport.bpf.inspection import live
from os_vif_internalport.bpf.inspection import probes
from os_vif_internalport.contract import backend
from os_vif_internalport.contract import verdict
from os_vif_internalport.contract import view
from os_vif_internalport.kernel import links

_POLL_S = 0.002


class Bpf(backend.Backend):
    driver = backend.Driver(
        auditor.DRIVER,
        f'{__package__}.driver.hybrid.BpfHybridFirewallDriver',
        f'{__package__}.driver.rehearsal',
        'bpf_hybrid loads on this kernel, and filters a port both ways',
        options.OPTIONS,
        filters_subports=True,
        log_extension='bpf_log',
    )

    def read(self, beneath: view.View) -> view.View:
        return live.read(beneath)

    def guard(self, timeout_s: float) -> bool | None:
        # It has a guard of its own, for as long as the agent runs.
        return live.has_heartbeat() or None

    def insight(self) -> insight.Bpf | None:
        ids = attached.on_any_port()
        return insight.Bpf(attached.Attached(ids).maps) if ids else None

    def bypasses(self) -> dict[str, str]:
        ids = attached.on_any_port()
        return bypass.standings(attached.Attached(ids).maps) if ids else {}

    def flaws(self) -> dict[str, str]:
        ids = attached.on_any_port()
        return probes.flaws(attached.Attached(ids)) if ids else {}

    def churns_nftables(self) -> bool:
        return live.has_heartbeat()

    def fingerprint(self) -> object:
        return live.state()

    def await_device(self, qvb: str, timeout_s: float) -> None:
        def is_ready() -> bool:
            index = links.index_of(qvb)
            return bool(index and live.read_hooks(index))

        # The guard would only hold it closed.
        if live.has_heartbeat() and not waiting.until(
            is_ready, timeout_s, _POLL_S
        ):
            raise exception.Timeout(
                f'{qvb} got no BPF program within {timeout_s:g} s'
            )

    def leave(
        self, beneath: view.View, is_forced: bool
    ) -> Iterable[verdict.Release]:
        def objection(short_id: str) -> str | None:
            found = beneath.judge(names.Port.of_short_id(short_id))
            if is_forced or found.is_sound:
                return None
            if reason := beneath.bypassed_because or beneath.blind_because:
                return reason
            if not found.has_rules:
                return 'iptables has no rules for it'
            return f'iptables would not filter it: {found.reason}'

        return leaving.leave(objection)
