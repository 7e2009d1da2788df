# SPDX-License-Identifier: Apache-2.0
"""The lab as a test bed: every case is built once, and woken in its turn.

Each has its own switch, conntrack table and firewall, so that what one
case needs costs the others nothing.
"""

from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
import functools

from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import local


@dataclasses.dataclass(frozen=True)
class Built:
    """A case that lasts as long as the lab."""

    #: For each path.
    pairs: Mapping[str, Sequence[endpoint.Pair]]
    pids: tuple[int, ...]
    offloads: tuple[model.Offload, ...]
    #: The network namespace of each host.
    namespaces: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class TestBed:
    by_case: Mapping[str, Built]
    is_slow_to_switch: bool = False

    @contextlib.contextmanager
    def use(
        self, case: study.Case, test: study.Test
    ) -> Iterator[Sequence[endpoint.Pair]]:
        built = self.by_case[case.name]
        is_tcp = all(flow.measure.unit == 'Mbit/s' for flow in test.flows)
        with isolation.awake(built.pids), isolation.scheduling(is_tcp=is_tcp):
            check(built.pairs[test.path][0], case.name)
            yield built.pairs[test.path]


def prepare(pair: endpoint.Pair, name: str) -> None:
    """Let TCP send whole segments however slow the clock, and check the path.

    Linux halves what it adds to a segment's size with each 0.5 ms of round
    trip. A real CPU takes less over a full host's rules, but the lab VM's
    takes 8 ms, and TCP would then crawl at two packets a segment. This makes
    the step 33 ms. Kernels before 5.18 have no such setting.
    """
    for end in filter(None, (pair.client, pair.server)):
        end.run(('sysctl', '-eqw', 'net.ipv4.tcp_tso_rtt_log=15'), 600)
    check(pair, name)


def check(pair: endpoint.Pair, name: str) -> None:
    """Make sure that a path works, which also warms its caches."""
    ping = ('ping', '-nq', '-c3', '-i0.1', '-w30', pair.address)
    if pair.address and (done := pair.client.run(ping, 600)).status:
        said = done.output.strip()
        raise errors.LabError(f'{name} carries no traffic: {said}')


def build(
    fabric: fabrics.Fabric, kind: type[guest.Guest] = guest.Guest
) -> Built:
    is_kernel = namespaces.datapath_type() == 'system'
    namespace = f'host-{fabric.name}'
    programs.ip(f'netns add {namespace}')
    built = isolation.furnish(
        namespace,
        fabric.name,
        functools.partial(_wire, fabric, kind, namespace),
        has_firewall=bool(fabric.firewall),
    )
    with isolation.awake(built.pids):
        for path in fabric.paths:
            # The userspace datapath drops what a veth sends into a tunnel.
            if is_kernel or path != fabrics.TUNNEL_TO_VM:
                prepare(built.pairs[path][0], f'{fabric.name}, {path},')
    return built


def _wire(
    fabric: fabrics.Fabric, kind: type[guest.Guest], namespace: str
) -> Built:
    first, second = guests = compute_host.two_guests(kind)
    host = compute_host.ComputeHost(namespace, guests)
    if not fabric.wire:
        raise errors.LabError('it is only ever a cloud')
    fabric.wire(host)
    if fabric.firewall:
        host.secure_guests(fabric.firewall, fabric.neighbours)
    clients: dict[str, endpoint.Endpoint] = {
        fabrics.VM_TO_VM: first,
        fabrics.HOST_TO_VM: local.in_namespace(host.namespace),
        fabrics.TUNNEL_TO_VM: local.in_namespace(str(host.far_namespace)),
    }
    pairs = {
        path: [endpoint.Pair(client, second, second.address)]
        for path, client in clients.items()
    }
    offloads = tuple(host.offloads(fabric.name))
    return Built(pairs, host.pids, offloads, (namespace,))
