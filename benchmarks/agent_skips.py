# SPDX-License-Identifier: Apache-2.0
"""How often Neutron's agent skips a new port, for each kind of link.

Run it in the development cloud, on a busy machine:

    tools/cloud run env -C $PWD python -m benchmarks agent_skips

The agent skips a port only if it polls just as the port gets its ofport. So
each plug here starts a moment before a poll. Stock os-vif and our plugin take
turns in shuffled pairs, and no guest boots.
"""

import argparse
from collections.abc import Iterator
import contextlib
import random
import time
from typing import TextIO

from benchmarks.harness import figures
from benchmarks.harness import rounds
from tests.cloud import bare_port
from tests.cloud import cloud

HOST = cloud.COMPUTE1
POLLING_INTERVAL_S = 1
#: A plug has its ofport within this time.
MAX_LEAD_S = 0.08
#: What the agent logs about a port, and what that means.
OUTCOMES = {
    'VIF port: {} has no valid ofport': 'skipped',
    'Port {} was not found on the integration bridge': 'skipped',
    "devices up ['{}']": 'taken up',
}


def await_poll(log: TextIO) -> None:
    """Return a moment before the agent's next poll."""
    log.seek(0, 2)
    cloud.wait_until(
        lambda: ' started\n' in log.read(), 'the agent polls', poll_s=0.002
    )
    time.sleep(POLLING_INTERVAL_S - random.uniform(0, MAX_LEAD_S))


def plug_one(plugin: str, network_id: str) -> str:
    """Return what the agent did with a new port."""
    network = cloud.api().network
    with contextlib.ExitStack() as undo:
        made = network.create_port(
            network_id=network_id,
            device_owner='compute:nova',
            binding_host_id=HOST.name,
        )
        undo.callback(network.delete_port, made)
        log = undo.enter_context(HOST.agent_log.open(errors='replace'))
        port = bare_port.describe(made.id, made.mac_address)
        undo.callback(port.unplug, plugin)
        await_poll(log)
        port.plug(plugin)
        logged = ''

        def outcome() -> str | None:
            nonlocal logged
            logged += log.read()
            found = (k for k in OUTCOMES if k.format(made.id) in logged)
            return OUTCOMES.get(next(found, ''))

        return cloud.wait_until(outcome, 'the agent has seen it', poll_s=0.1)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--pairs', type=int, default=50)


def measure(args: argparse.Namespace) -> Iterator[figures.Figure]:
    pairs = 2 if args.quick else args.pairs
    bare_port.load_plugins()
    network = cloud.api().network.find_network('private')
    outcomes = rounds.paired(
        bare_port.PLUGINS,
        lambda link, _: plug_one(bare_port.PLUGINS[link], network.id),
        pairs,
        seed=None,
    )
    for link, found in outcomes.items():
        yield figures.Figure(
            f'Skipped, {link}', found.count('skipped'), f'of {pairs}'
        )
