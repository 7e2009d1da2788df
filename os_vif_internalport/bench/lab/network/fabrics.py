# SPDX-License-Identifier: Apache-2.0
"""The fabrics that are compared. To add one, add it to FABRICS."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Sequence
import dataclasses
import functools
from typing import TYPE_CHECKING

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import senders

if TYPE_CHECKING:
    from os_vif_internalport.bench.lab.network import compute_host

TOPOLOGY = 'fabrics'
HOST_TO_VM = 'host-to-vm'
VM_TO_VM = 'vm-to-vm'
TUNNEL_TO_VM = 'tunnel-to-vm'
PATHS = (HOST_TO_VM, VM_TO_VM)
HOST_PATHS = (*PATHS, TUNNEL_TO_VM)
ROUTED_TO_VM = 'routed-to-vm'
VLAN_TO_VM = 'vlan-to-vm'
VXLAN_TO_VM = 'vxlan-to-vm'
#: Those of a small cloud. Each has a twin, whose name ends in IPV6.
IPV4_CLOUD_PATHS = (VM_TO_VM, ROUTED_TO_VM, VLAN_TO_VM, VXLAN_TO_VM)
IPV6 = '-ipv6'
CLOUD_PATHS = (*IPV4_CLOUD_PATHS, *(p + IPV6 for p in IPV4_CLOUD_PATHS))
ALL_PATHS = tuple(dict.fromkeys([*HOST_PATHS, *CLOUD_PATHS]))
FLOOR = 'floor'

_STOCK = study.STOCK_FIREWALL
_INDEXED = study.INDEXED_FIREWALL
_BPF = study.BPF_FIREWALL
_NATIVE = study.NATIVE_FIREWALL

# Linux 3.9 turned these on for veth (commit 8093315a9134).
_VETH_OFFLOADS = ('rx', 'tx', 'sg', 'tso', 'gso')


@dataclasses.dataclass(frozen=True)
class Fabric:
    """One way to join a host and its two guests.

    ``firewall`` names the driver that writes its security-group rules, also
    for ``neighbours`` other ports. ``baselines`` names the fabrics over which
    its ratios are given. ``wire`` makes it on one host, with ``paths``. One
    with a ``link`` can also be a small cloud, with CLOUD_PATHS.
    """

    name: str
    wire: Callable[[compute_host.ComputeHost], None] | None
    baselines: tuple[str, ...] = ()
    firewall: str | None = None
    neighbours: int = 0
    paths: tuple[str, ...] = PATHS
    link: str | None = None
    has_bypass: bool = False

    def has(self, path: str) -> bool:
        return path in self.paths or bool(self.link and path in CLOUD_PATHS)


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


def _tunnelled(plugin: str | None, host: compute_host.ComputeHost) -> None:
    host.add_ovs_bridge('br-int')
    if plugin:
        host.plug_guests(plugin)
    for vm in () if plugin else host.guests:
        host.switch.vsctl('add-port', 'br-int', vm.tap)
    host.add_tunnel()
    host.tag_ports()


def _ovs_conntrack(host: compute_host.ComputeHost) -> None:
    _tunnelled(None, host)
    host.track_connections()


#: What is compared on a full host: each one's plugin and firewall driver.
_FILTERED = {
    'stock': ('ovs', _STOCK),
    'link-only': ('internalport', _STOCK),
    'index-only': ('ovs', _INDEXED),
    'both': ('internalport', _INDEXED),
    'bpf': ('internalport', _BPF),
    'bpf-over-veth': ('ovs', _BPF),
    'bpf-bypass': ('internalport', _BPF),
    'bpf-bypass-over-veth': ('ovs', _BPF),
    'native': (None, _NATIVE),
    'native-in-place': ('ovs', _NATIVE),
}
_LINKS = {'ovs': 'veth', 'internalport': 'internal', None: study.DIRECT}
_UNBRIDGED: dict[str, Callable[[compute_host.ComputeHost], None]] = {
    'ovs-alone': functools.partial(_tunnelled, None),
    'ovs-conntrack': _ovs_conntrack,
}
CROWDED = (*_FILTERED, *_UNBRIDGED, FLOOR)
USUALLY_CROWDED = ('stock', 'link-only', 'index-only', 'both', *_UNBRIDGED)
EMPTY_STOCK = 'stock+0'


def crowded_names(kinds: Iterable[str], counts: Sequence[int]) -> list[str]:
    """Name a fabric of each kind for each count, and the empty stock host."""
    names = [
        f'{kind}+{count}' if kind in _FILTERED else kind
        for count in counts
        for kind in kinds
    ]
    return list(dict.fromkeys([EMPTY_STOCK, *names]))


def named(name: str) -> Fabric:
    """Return one of FABRICS, or one such as ``both+200``."""
    if name in FABRICS:
        return FABRICS[name]
    paths = (VM_TO_VM, TUNNEL_TO_VM)
    if name in _UNBRIDGED:
        return Fabric(name, _UNBRIDGED[name], (EMPTY_STOCK,), paths=paths)
    if name == FLOOR:
        return Fabric(name, None, (EMPTY_STOCK,), paths=(), link=study.DIRECT)
    kind, count = name.split('+')
    plugin, firewall = _FILTERED[kind]
    baselines = [f'stock+{count}', EMPTY_STOCK]
    if kind.startswith('bpf'):
        baselines += [f'native+{count}', f'native-in-place+{count}']
    if has_bypass := 'bypass' in kind:
        baselines += [name.replace('-bypass', ''), FLOOR]
    if kind in ('both', 'bpf'):
        baselines += _UNBRIDGED
    return Fabric(
        name,
        None if has_bypass else functools.partial(_tunnelled, plugin),
        tuple(each for each in dict.fromkeys(baselines) if each != name),
        firewall,
        int(count),
        () if has_bypass else paths,
        _LINKS[plugin],
        has_bypass,
    )


def are_clouds(names: Iterable[str], paths: Iterable[str]) -> bool:
    """Say whether a run builds its firewalls as clouds. It never mixes."""
    is_beyond_a_host = any(path not in HOST_PATHS for path in paths)
    return is_beyond_a_host or not all(named(name).wire for name in names)


def plan(
    names: Sequence[str],
    paths: Sequence[str],
    measures: Sequence[str],
    method: model.Method,
) -> study.Study:
    """Return the built-in study: each measure, on each path, in each case."""
    tests = (
        study.Test(
            title=path,
            path=path,
            flows=(senders.MEASURES[measure],),
            seconds=int(method.seconds),
            skips=tuple(n for n in names if not named(n).has(path)),
        )
        for measure in measures
        for path in paths
    )
    return study.Study(
        title='Fabrics',
        tests=tuple(tests),
        cases=tuple(map(_case, names)),
        rounds=method.rounds,
        seed=method.seed,
        command='fabrics',
        topology=TOPOLOGY,
    )


def _case(name: str) -> study.Case:
    parts = name.split('+') if '+' in name else ()
    return study.Case(
        name,
        firewall=named(name).firewall or '',
        baselines=named(name).baselines,
        settings=tuple(map(model.Setting, ('kind', 'neighbours'), parts)),
    )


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
            'devstack-veth',
            functools.partial(_devstack, 'ovs'),
            firewall=_STOCK,
        ),
        Fabric(
            'devstack-internal',
            functools.partial(_devstack, 'internalport'),
            ('devstack-veth',),
            firewall=_STOCK,
        ),
        # The same again: its ratio shows what the method cannot resolve.
        Fabric(
            'control',
            functools.partial(_hybrid, 'internalport'),
            ('internal',),
        ),
    )
}
