# SPDX-License-Identifier: Apache-2.0
"""The ports' figures, for node_exporter's textfile collector.

The agent writes them, as nova-compute lacks the capability to read the maps.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from collections.abc import Iterator
import logging
import pathlib
import tempfile
import threading
import time

import prometheus_client
from prometheus_client import core
from prometheus_client import registry

from os_vif_internalport import names
from os_vif_internalport.bpf import maps as maps_
from os_vif_internalport.bpf import table
from os_vif_internalport.bpf.bypass import reading as bypass

LOG = logging.getLogger(__name__)

INTERVAL_S = 15.0
APPLY_TIME = prometheus_client.Histogram(
    'internalport_bpf_apply_duration_seconds',
    "From the daemon's getting a batch of changes until they are in force.",
    buckets=(0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100),
    registry=None,
)

_Reports = Callable[[], list[maps_.Report]]
_OF_PORT = ('port', 'tap')


class _Collector(registry.Collector):
    def __init__(self, reports: _Reports, maps: maps_.Maps) -> None:
        self._reports, self._maps = reports, maps

    def collect(self) -> Iterator[core.Metric]:
        # One without an id is being removed.
        reports = [each for each in self._reports() if each.port_id]
        yield from self._of_ports(reports)
        yield from self._of_table(reports)
        yield from self._of_bypass(reports)

    def _of_ports(self, reports: list[maps_.Report]) -> Iterator[core.Metric]:
        drops = core.CounterMetricFamily(
            'internalport_bpf_drops',
            'Frames that the firewall dropped.',
            labels=[*_OF_PORT, 'cause'],
        )
        refused = _gauge(
            'refused_rules',
            'Rules that could not be expressed, and so allow nothing.',
            *_OF_PORT,
        )
        connections = _gauge(
            'port_connections', "A port's entries in the table.", *_OF_PORT
        )
        for report in reports:
            labels = [report.port_id, report.tap]
            refused.add_metric(labels, report.refused_rules)
            count, _ = table.fill(self._maps, report.slot)
            connections.add_metric(labels, count)
            for cause, count in report.drops.items():
                drops.add_metric([*labels, cause.name.lower()], count)
        yield from (drops, refused, connections)

    def _of_table(self, reports: list[maps_.Report]) -> Iterator[core.Metric]:
        held = _gauge('host_connections', "All ports' entries in the table.")
        held.add_metric([], table.total(self._maps).count)
        per_port = _gauge('port_connections_limit', 'The most for one port.')
        per_host = _gauge('host_connections_limit', 'The most for all ports.')
        # The kernel has them once for each port, and all alike.
        found = (table.limits(self._maps, each.slot) for each in reports)
        if limits := next(filter(all, found), None):
            per_port.add_metric([], limits[0])
            per_host.add_metric([], limits[1])
        yield from (held, per_port, per_host)

    def _of_bypass(self, reports: list[maps_.Report]) -> Iterator[core.Metric]:
        if not (standings := bypass.standings(self._maps)):
            return
        allowed = _gauge(
            'bypass_allowed',
            'Whether a port may skip Open vSwitch.',
            *_OF_PORT,
        )
        connections = _gauge(
            'bypass_connections', 'Its connections that do.', *_OF_PORT
        )
        packets = core.CounterMetricFamily(
            'internalport_bpf_bypass_packets',
            'Packets that it has sent so, or got so from another host.',
            labels=_OF_PORT,
        )
        held = collections.Counter(
            s for s, _ in bypass.connections(self._maps)
        )
        counts = bypass.packets(self._maps)
        for report in reports:
            if standing := standings.get(names.short_id(report.port_id)):
                labels = [report.port_id, report.tap]
                allowed.add_metric(labels, not standing.startswith('no'))
                connections.add_metric(labels, held[report.slot])
                packets.add_metric(labels, counts.get(report.slot, 0))
        yield from (allowed, connections, packets)
        yield core.CounterMetricFamily(
            'internalport_bpf_bypass_lapsed_seconds',
            'The time in which nothing could, as the agent was too slow.',
            bypass.lapsed_s(self._maps),
        )


def _gauge(name: str, meaning: str, *labels: str) -> core.GaugeMetricFamily:
    return core.GaugeMetricFamily(
        f'internalport_bpf_{name}', meaning, labels=labels
    )


def publish(reports: _Reports, maps: maps_.Maps, path: str) -> None:
    """Keep that file up to date, until the process ends."""
    collectors = prometheus_client.CollectorRegistry()
    collectors.register(_Collector(reports, maps))
    collectors.register(APPLY_TIME)

    def write() -> None:
        while True:
            try:
                _replace(path, prometheus_client.generate_latest(collectors))
            except OSError as error:
                LOG.error('The metrics cannot be written: %s', error)
            time.sleep(INTERVAL_S)

    threading.Thread(target=write, daemon=True).start()


def _replace(path: str, text: bytes) -> None:
    # The library's writer leaves the mode to the umask, and privsep's is 0.
    with tempfile.TemporaryDirectory(dir=pathlib.Path(path).parent) as private:
        new = pathlib.Path(private, 'new')
        new.write_bytes(text)
        new.chmod(0o644)
        new.replace(path)
