# SPDX-License-Identifier: Apache-2.0
"""The same servers over veth and over the internal port, in paired rounds."""

import random

from tempest import config

from internalport_tempest_plugin import links as links_
from internalport_tempest_plugin import traffic
from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.measure import gate
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import verdict

CONF = config.CONF


def seed() -> int:
    given: int | None = CONF.internalport.seed
    return random.randrange(10**6) if given is None else given


def gate_for(path: str) -> gate.Gate:
    options = CONF.internalport
    is_gated = path in options.gated_paths
    demands = [
        gate.Demand(
            model.Cell(links_.INTERNAL, path, measure),
            model.Cell(baseline, path, measure),
            minimum if is_gated and minimum else None,
        )
        for measure, baseline, minimum in (
            (model.TCP, links_.VETH, options.min_tcp_ratio),
            (model.UDP, links_.VETH, options.min_udp_ratio),
            (model.PING, links_.VETH, options.min_ping_ratio),
            (model.TCP, links_.NO_OFFLOADS, options.min_no_offloads_ratio),
        )
    ]
    rule = verdict.Rule(options.rounds_per_look, options.max_rounds)
    return gate.Gate(demands, rule, options.seconds, seed())


def run(
    judge: gate.Gate,
    links: links_.Links,
    client: shell.Shell,
    server: shell.Shell,
) -> None:
    since_switch: list[model.Cell] = []

    def measure(cell: model.Cell) -> float:
        # A cell that comes again starts a new round, maybe on the same link.
        if cell in since_switch or cell.case not in (
            each.case for each in since_switch
        ):
            links.use(cell.case)
            since_switch.clear()
        since_switch.append(cell)
        seconds = CONF.internalport.seconds
        return traffic.measure(cell.measure, client, server, seconds)

    judge.run(measure)
