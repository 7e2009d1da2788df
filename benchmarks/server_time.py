# SPDX-License-Identifier: Apache-2.0
"""Time Nova's actions on a stock host and on ours, within seconds of each.

A machine's speed drifts by more than 5% between two of Rally's runs. Here the
hosts take turns at every action, and swap builds halfway. Run it in the cloud:

    tools/cloud run env --chdir $PWD python -m benchmarks server_time
"""

import argparse
import collections
from collections.abc import Callable
from collections.abc import Iterator
import contextlib
import random
import statistics
import sys
import time

from benchmarks.harness import figures
from benchmarks.harness import rounds
from tests.cloud import cloud

LINKS = {'stock': 'veth', 'ours': 'internal'}
MAX_RATIO = 1.05
AGENT_POLL_S = 1
POLL_S = 0.1

Times = Iterator[tuple[str, float]]


def since(start: float, is_done: Callable[[], object]) -> float:
    cloud.wait_until(is_done, 'Nova is done', poll_s=POLL_S)
    return time.monotonic() - start


def boot_and_delete(guest: cloud.Guest) -> Times:
    compute = cloud.api().compute
    attributes = {
        'name': 'timed',
        'image_id': cloud.image_id(),
        'flavor_id': 'small',
        'networks': [{'uuid': guest.port.network_id}],
        'availability_zone': f'nova:{guest.host.name}',
    }

    def is_listed(**filters: str) -> bool:
        return bool([*compute.servers(False, name='timed', **filters)])

    start = time.monotonic()
    server = compute.create_server(**attributes)
    yield 'boot', since(start, lambda: is_listed(status='ACTIVE'))
    start = time.monotonic()
    compute.delete_server(server)
    yield 'delete', since(start, lambda: not is_listed())


def attach_and_detach(guest: cloud.Guest) -> Times:
    compute, network = cloud.api().compute, cloud.api().network
    start = time.monotonic()
    port_id = compute.create_server_interface(
        guest.id, net_id=guest.port.network_id
    ).port_id
    yield 'attach', time.monotonic() - start
    # Or the detach would race with the agent's work on the attach.
    up_s = since(start, lambda: network.get_port(port_id).status == 'ACTIVE')
    yield 'active', up_s
    start = time.monotonic()
    compute.delete_server_interface(port_id, guest.id)
    yield 'detach', since(start, lambda: not [*network.ports(id=port_id)])


TASKS = {'boot': boot_and_delete, 'attach': attach_and_detach}


@contextlib.contextmanager
def guest_on(host: cloud.Host, build: str) -> Iterator[cloud.Guest]:
    cloud.run('cloud-build', build, host.name)
    with cloud.Guest(host) as guest:
        if host.link_kind(guest.port) != LINKS[build]:
            raise figures.CannotMeasureError(
                f'{host.name} does not run {build}'
            )
        # The first of each starts a privsep daemon, or fills a cache.
        [*boot_and_delete(guest), *attach_and_detach(guest)]
        yield guest


def one_round(
    guests: dict[str, cloud.Guest], tasks: list[str], number: int
) -> Iterator[tuple[str, str, float]]:
    for task in tasks:
        # Each goes first as often as the other.
        for build in sorted(guests, reverse=bool(number % 2)):
            # A task waits for the agent's poll, so it must not keep in step.
            time.sleep(random.uniform(0, AGENT_POLL_S))
            for action, took_s in TASKS[task](guests[build]):
                yield build, action, round(took_s, 3)


def take(tasks: list[str], count: int) -> dict[str, dict[str, list[float]]]:
    samples = collections.defaultdict(lambda: collections.defaultdict(list))
    for half, hosts in enumerate((cloud.HOSTS, cloud.HOSTS[::-1])):
        with contextlib.ExitStack() as stack:
            guests = {
                build: stack.enter_context(guest_on(host, build))
                for host, build in zip(hosts, LINKS, strict=True)
            }
            for number in range(half * count + 1, (half + 1) * count + 1):
                for build, action, took_s in one_round(guests, tasks, number):
                    print(number, build, action, took_s, file=sys.stderr)
                    samples[action][build].append(took_s)
    return samples


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--rounds', type=int, default=44, help='in each half (default: 44)'
    )
    parser.add_argument('--tasks', nargs='+', choices=TASKS, default=[*TASKS])


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    try:
        samples = take(args.tasks, 1 if args.quick else args.rounds)
    finally:
        cloud.run('cloud-build', 'ours')
    for action, taken in samples.items():
        for build in LINKS:
            mean_s = statistics.geometric_mean(taken[build])
            yield figures.Figure(f'{action}, {build}', mean_s, 's')
        yield rounds.ratio(
            f'{action}, ours over stock',
            taken['ours'],
            taken['stock'],
            figures.at_most(MAX_RATIO),
        )
