# SPDX-License-Identifier: Apache-2.0
"""What the tests ask of the traffic between two endpoints."""

from collections.abc import Callable
from collections.abc import Iterator
import contextlib
import itertools

from internalport_tempest_plugin import networks
from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import flows
from os_vif_internalport.bench.traffic import senders

_closed_ports = itertools.count(networks.IPERF_PORTS.stop)


def measure(
    kind: model.Measure, client: shell.Shell, server: shell.Shell, seconds: int
) -> float:
    flow = senders.MEASURES[kind.name]
    load = flows.Load(flows=(flow,), seconds=seconds)
    pair = endpoint.Pair(client, server, server.address)
    return senders.send(load, [pair])[0][flow.stat].value


def pings(client: shell.Shell, address: str, *options: str) -> bool:
    return not client.run(('ping', '-c1', '-w3', *options, address)).status


def echo_requests(place: shell.Shell) -> int:
    """Return how many pings have arrived, whether or not answers get back."""
    names, counts = (
        line.split()
        for line in place.output('cat', '/proc/net/snmp').splitlines()
        if line.startswith('Icmp:')
    )
    return int(counts[names.index('InEchos')])


@contextlib.contextmanager
def closed_port(
    client: shell.Shell, server: shell.Shell
) -> Iterator[tuple[int, Callable[[], bool]]]:
    """Listen where no rule allows. Yield the port, and a try to connect."""
    port = next(_closed_ports)
    iperf3 = ('iperf3', f'--port={port}')

    def connects() -> bool:
        to = (f'--client={server.address}', '--connect-timeout=3000')
        # If the rule goes while it is connected, iperf3 spins for good.
        done = client.run(('timeout', '30', *iperf3, *to, '--bytes=1K'))
        # Any other error comes from the guest, so it got past the firewall.
        return 'timed out' not in done.output

    with server.start((*iperf3, '--server', '--forceflush')) as listener:
        listener.wait_for('Server listening', 60)
        yield port, connects
