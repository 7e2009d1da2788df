# SPDX-License-Identifier: Apache-2.0
"""The ports' figures, for node_exporter's textfile collector.

The agent writes them, as nova-compute lacks the capability to read the maps.
"""

from __future__ import annotations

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

from os_vif_internalport.bpf import maps

LOG = logging.getLogger(__name__)

INTERVAL_S = 15.0


class _Collector(registry.Collector):
    def __init__(self, reports: Callable[[], list[maps.Report]]) -> None:
        self._reports = reports

    def collect(self) -> Iterator[core.Metric]:
        drops = core.CounterMetricFamily(
            'internalport_bpf_drops',
            'Frames that the firewall dropped.',
            labels=['tap', 'cause'],
        )
        refused = core.GaugeMetricFamily(
            'internalport_bpf_refused_rules',
            'Rules that could not be expressed, and so allow nothing.',
            labels=['tap'],
        )
        for report in self._reports():
            refused.add_metric([report.tap], report.refused_rules)
            for cause, count in report.drops.items():
                drops.add_metric([report.tap, cause.name.lower()], count)
        yield from (drops, refused)


def publish(reports: Callable[[], list[maps.Report]], path: str) -> None:
    """Keep that file up to date, until the process ends."""
    collectors = prometheus_client.CollectorRegistry()
    collectors.register(_Collector(reports))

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
