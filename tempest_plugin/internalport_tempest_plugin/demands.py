# SPDX-License-Identifier: Apache-2.0
"""What ``tempest.conf`` demands of a path."""

from collections.abc import Iterable

from tempest import config

from internalport_tempest_plugin import bypass
from internalport_tempest_plugin import links
from os_vif_internalport.bench.measure import gate
from os_vif_internalport.bench.results import model

CONF = config.CONF


def of(
    paths: Iterable[str], *, is_gated: bool, leaves_host: bool
) -> list[gate.Demand]:
    options = CONF.internalport
    # A wire between hosts may be slower than any link within one.
    gain = 0 if leaves_host else options.min_no_offloads_ratio
    return [
        gate.Demand(
            model.Cell(links.INTERNAL, path, measure),
            model.Cell(baseline, path, measure),
            minimum if is_gated and minimum else None,
        )
        for path in paths
        for measure, baseline, minimum in (
            (model.TCP, links.VETH, options.min_tcp_ratio),
            (model.UDP, links.VETH, options.min_udp_ratio),
            (model.PING, links.VETH, options.min_ping_ratio),
            (model.TCP, links.NO_OFFLOADS, gain),
        )
        if measure.name in options.measures
    ]


def of_bypass(path: str, *, is_gated: bool) -> list[gate.Demand]:
    """It saves work for each packet, and bulk TCP has few of those."""
    least = CONF.internalport.min_bypass_ratio
    return [
        gate.Demand(
            model.Cell(bypass.ON, path, measure),
            model.Cell(bypass.OFF, path, measure),
            minimum if is_gated and minimum else None,
        )
        for measure, minimum in ((model.UDP, least), (model.TCP, 0))
    ]
