# SPDX-License-Identifier: Apache-2.0
"""A fabric, built in namespaces of its own and ready to be measured.

Each has its own switch, conntrack table and firewall, so that what one
fabric needs costs the others nothing.
"""

import dataclasses
import functools

from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import local
from os_vif_internalport.bench.traffic import probe


@dataclasses.dataclass(frozen=True)
class Rig:
    name: str
    host: local.LocalEndpoint
    #: A guest of another host, if there is a tunnel.
    far: local.LocalEndpoint
    guests: tuple[guest.Guest, ...]
    offloads: tuple[model.Offload, ...]
    pids: tuple[int, ...]

    @property
    def namespace(self) -> str:
        """The network namespace that holds the bridges."""
        return _namespace(self.name)

    def measure(self, cell: model.Cell, seconds: float) -> float:
        with (
            isolation.awake(self.pids),
            isolation.scheduling(is_tcp=cell.measure == model.TCP),
        ):
            self.check(cell.path)
            return probe.measure(cell.measure, *self.ends(cell.path), seconds)

    def ends(self, path: str) -> tuple[endpoint.Endpoint, endpoint.Endpoint]:
        first, second = self.guests
        senders = {
            fabrics.HOST_TO_VM: self.host,
            fabrics.TUNNEL_TO_VM: self.far,
        }
        return senders.get(path, first), second

    def check(self, path: str) -> None:
        client, server = self.ends(path)
        check(client, server.address, f'{self.name} carries no traffic {path}')


def check(client: endpoint.Endpoint, address: str, complaint: str) -> None:
    """Make sure that a path works, which also warms its caches."""
    done = client.run(('ping', '-nq', '-c3', '-i0.1', '-w30', address), 600)
    if done.status:
        raise errors.LabError(f'{complaint}: {done.output.strip()}')


def build(
    fabric: fabrics.Fabric, kind: type[guest.Guest] = guest.Guest
) -> Rig:
    """Build a fabric that lasts as long as the lab, and check its paths."""
    is_kernel = namespaces.datapath_type() == 'system'
    programs.ip(f'netns add {_namespace(fabric.name)}')
    rig = isolation.furnish(
        _namespace(fabric.name),
        fabric.name,
        functools.partial(_wire, fabric, kind),
        has_firewall=bool(fabric.firewall),
    )
    with isolation.awake(rig.pids):
        for path in fabric.paths:
            # The userspace datapath drops what a veth sends into a tunnel.
            if is_kernel or path != fabrics.TUNNEL_TO_VM:
                rig.check(path)
    return rig


def _namespace(name: str) -> str:
    return f'host-{name}'


def _wire(fabric: fabrics.Fabric, kind: type[guest.Guest]) -> Rig:
    host = compute_host.ComputeHost(
        _namespace(fabric.name), compute_host.two_guests(kind)
    )
    fabric.wire(host)
    if fabric.firewall:
        host.secure_guests(fabric.firewall, fabric.neighbours)
    return Rig(
        name=fabric.name,
        host=local.in_namespace(host.namespace, compute_host.ADDRESS),
        far=local.in_namespace(
            str(host.far_namespace), compute_host.FAR_ADDRESS
        ),
        guests=host.guests,
        offloads=tuple(host.offloads(fabric.name)),
        pids=host.pids,
    )
