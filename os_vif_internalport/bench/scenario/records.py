# SPDX-License-Identifier: Apache-2.0
"""What an SLA can name: a record's labels, and its figures."""

from collections.abc import Iterator
from typing import Any

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model

#: The stats whose ratios are given, and the measure in which each is kept.
HEADLINES = {
    'bandwidth_received': model.TCP,
    'tcp_upload_received': model.Measure('tcp-upload', 'Mbit/s', True),
    'tcp_download_received': model.Measure('tcp-download', 'Mbit/s', True),
    'packets_received': model.UDP,
    'ping_icmp': model.PING,
    'duration': model.Measure('duration', 's', False),
}
MEASURES = HEADLINES | {
    'packets': model.UDP_SENT,
    'retransmits': model.RETRANSMITS,
    'loss': model.LOSS,
    'jitter': model.JITTER,
    'ping_loss': model.PING_LOSS,
}
#: Over pairs that run at once these are averaged, and the rest added up.
AVERAGED = ('ping_icmp', 'ping_loss', 'duration', 'loss', 'jitter')


def stats(test: study.Test) -> list[str]:
    return [stat for flow in test.flows for stat in flow.stats]


def ratio_name(stat: str) -> str:
    """A ratio is always of what was received."""
    return f'ratio.{stat.removesuffix("_received")}'


def figure_names(test: study.Test) -> list[str]:
    names = []
    for stat in stats(test):
        names += [f'stats.{stat}.{each}' for each in ('min', 'avg', 'max')]
        if stat in HEADLINES:
            names += [
                f'{ratio_name(stat)}.{x}' for x in ('low', 'avg', 'high')
            ]
    return names


def labels(
    plan: study.Study, case: study.Case, test: study.Test, level: int
) -> Iterator[dict[str, Any]]:
    """Yield a record for each pair that runs, then one for all of them."""
    common = {
        'scenario': plan.title,
        'test': test.title,
        'executor': test.executor,
        'concurrency': level,
        'status': 'ok',
        'case': case.name,
        'baseline': next(iter(case.baselines), ''),
        'link': case.link,
        'firewall': case.firewall,
        'segmentation': case.segmentation,
        'underlay': case.underlay,
        'mtu': case.mtu,
        'offloads': case.offloads,
        'neighbours': case.neighbours.count,
        'rules': case.rules,
    }
    for number, placement in enumerate(plan.placements[:level], 1):
        agent = f'pair {number}'
        yield common | {
            'type': 'agent',
            'agent': agent,
            'node': placement.client,
        }
    yield common | {'type': 'concurrency', 'agent': '', 'node': ''}
