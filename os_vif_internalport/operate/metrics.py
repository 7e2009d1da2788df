# SPDX-License-Identifier: Apache-2.0
"""The host's figures, for node_exporter's textfile collector."""

from __future__ import annotations

import collections

import prometheus_client

from os_vif_internalport.contract import verdict
from os_vif_internalport.operate import origin
from os_vif_internalport.operate import status
from os_vif_internalport.wiring import identity

_HEALTHY = 'healthy'
_NO_LINK = 'none'


class Metrics:
    def __init__(self, path: str | None) -> None:
        self.path = path
        self._registry = prometheus_client.CollectorRegistry()
        self._ports = self._gauge(
            'ports',
            'Hybrid ports. One with two problems counts under each.',
            'link',
            'health',
        )
        self._firewall = self._gauge(
            'firewall', "1 for the layout that Neutron's rules have.", 'layout'
        )
        self._lapse = self._gauge(
            'firewall_lapse',
            '1 for the reason why the firewall does not follow Neutron.',
            'reason',
        )
        self._heartbeat = self._gauge(
            'watcher_heartbeat_timestamp_seconds',
            'When OVSDB was last reached.',
        )
        self._repairs = prometheus_client.Counter(
            'internalport_repairs',
            'Times that the watcher rewired a port, or failed to.',
            ['outcome'],
            registry=self._registry,
        )
        self.count_repairs(0, 0)
        labels = origin.labels()
        info = self._gauge('build_info', 'Always 1.', *labels)
        info.labels(**labels).set(1)

    def count_repairs(self, rewired: int, failed: int) -> None:
        self._repairs.labels('rewired').inc(rewired)
        self._repairs.labels('failed').inc(failed)

    def count_ports(self, found: status.Status) -> None:
        ports = [(p.now.kind or _NO_LINK, p.problems) for p in found.ports]
        ports += ((status.SUBPORT, each.problems) for each in found.subports)
        counts: collections.Counter[tuple[str, str]] = collections.Counter(
            (link, health)
            for link, problems in ports
            for health in {p.fault.value for p in problems} or {_HEALTHY}
        )
        in_force = found.firewall.layout
        for layout in verdict.Layout:
            self._firewall.labels(layout.value).set(layout is in_force)
        reason, _ = found.firewall.lapse or (None, '')
        for lapse in verdict.Lapse:
            self._lapse.labels(lapse.value).set(lapse is reason)
        for link in (*identity.Kind, status.SUBPORT, _NO_LINK):
            for health in (_HEALTHY, *(each.value for each in status.Fault)):
                self._ports.labels(link, health).set(counts[link, health])

    def text(self) -> str:
        self._heartbeat.set_to_current_time()
        return prometheus_client.generate_latest(self._registry).decode()

    def write(self) -> None:
        self._heartbeat.set_to_current_time()
        prometheus_client.write_to_textfile(str(self.path), self._registry)

    def _gauge(
        self, name: str, meaning: str, *labels: str
    ) -> prometheus_client.Gauge:
        return prometheus_client.Gauge(
            f'internalport_{name}', meaning, labels, registry=self._registry
        )
