# SPDX-License-Identifier: Apache-2.0
"""The fabrics that are compared. To add one, add it to FABRICS."""

from __future__ import annotations

from collections.abc import Callable
import dataclasses
import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os_vif_internalport.bench.lab import compute_host

HOST_TO_VM = 'host-to-vm'
VM_TO_VM = 'vm-to-vm'
PATHS = (HOST_TO_VM, VM_TO_VM)

# Linux 3.9 turned these on for veth (commit 8093315a9134).
_VETH_OFFLOADS = ('rx', 'tx', 'sg', 'tso', 'gso')


@dataclasses.dataclass(frozen=True)
class Fabric:
    """One way to join a host and its two guests.

    A ``secured`` fabric gets Neutron's security-group rules. ``baselines``
    names the fabrics over which its ratios are given.
    """

    name: str
    wire: Callable[[compute_host.ComputeHost], None]
    baselines: tuple[str, ...] = ()
    secured: bool = False


def _linux_bridge(host: compute_host.ComputeHost) -> None:
    host.add_linux_bridge('br0')
    for vm in host.guests:
        host.enslave(vm.tap, 'br0')
    host.take_address('br0')


def _ovs(host: compute_host.ComputeHost) -> None:
    host.add_ovs_bridge('br-int')
    for vm in host.guests:
        host.switch.vsctl('add-port', 'br-int', vm.tap)
    host.take_address('br-int')


def _ovs_per_vm(host: compute_host.ComputeHost) -> None:
    host.add_linux_bridge('br0')
    for number, vm in enumerate(host.guests):
        bridge = f'br-vm{number}'
        host.add_ovs_bridge(bridge)
        host.switch.vsctl('add-port', bridge, vm.tap)
        host.enslave(bridge, 'br0')
    host.take_address('br0')


def _hybrid(plugin: str, host: compute_host.ComputeHost) -> None:
    host.add_ovs_bridge('br-int')
    host.plug_guests(plugin)
    host.take_address('br-int')


def _veth_without_offloads(host: compute_host.ComputeHost) -> None:
    _hybrid('ovs', host)
    for vm in host.guests:
        for end in ('qvb', 'qvo'):
            host.turn_off(end + vm.tap.removeprefix('tap'), *_VETH_OFFLOADS)


def _devstack(plugin: str, host: compute_host.ComputeHost) -> None:
    host.add_ovs_bridge('br-int')
    host.plug_guests(plugin)
    host.add_router()
    host.tag_ports()


FABRICS = {
    fabric.name: fabric
    for fabric in (
        Fabric('linux-bridge', _linux_bridge, ('veth',)),
        Fabric('veth', functools.partial(_hybrid, 'ovs')),
        Fabric('veth-no-offloads', _veth_without_offloads, ('veth',)),
        Fabric(
            'internal',
            functools.partial(_hybrid, 'internalport'),
            ('veth', 'veth-no-offloads', 'ovs'),
        ),
        Fabric('ovs', _ovs, ('veth',)),
        Fabric('ovs-per-vm', _ovs_per_vm, ('veth',)),
        Fabric(
            'devstack-veth', functools.partial(_devstack, 'ovs'), secured=True
        ),
        Fabric(
            'devstack-internal',
            functools.partial(_devstack, 'internalport'),
            ('devstack-veth',),
            secured=True,
        ),
        # The same again: its ratio shows what the method cannot resolve.
        Fabric(
            'control',
            functools.partial(_hybrid, 'internalport'),
            ('internal',),
        ),
    )
}
