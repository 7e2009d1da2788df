# SPDX-License-Identifier: Apache-2.0
"""Builds a case of a scenario: Shaker's topology, on one or two hosts."""

from collections.abc import Sequence
import functools
import subprocess
from typing import Literal
import uuid

from os_vif_internalport.bench.lab.network import agent_flows
from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.lab.network import routers
from os_vif_internalport.bench.lab.network import underlay
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import local

_PLUGINS = {'veth': 'ovs', 'internal': 'internalport'}
#: What the name of a port of br-int starts with.
_PREFIXES = {'veth': 'qvo', 'internal': 'qvb', study.DIRECT: 'tap'}
# The rules that fill a group are for ports that no test uses.
_FIRST_SPARE_PORT = 10_000


def build(
    plan: study.Study, case: study.Case, kind: type[guest.Guest] = guest.Guest
) -> cases.Built:
    """Build a case that lasts as long as the lab, and check every pair."""
    wanted = layout.Layout(plan, case, uuid.uuid4().hex[-12:])
    names = {host: f'{host}-{wanted.unique}' for host in wanted.hosts}
    programs.ip(*(f'netns add {name}' for name in names.values()))
    if len(names) > 1:
        underlay.lay_cable(list(names.values()), case.mtu)
    parts = [
        isolation.furnish(
            name,
            case.name,
            functools.partial(_furnish, wanted, host, name, kind),
            has_firewall=case.link != study.HOST_TO_HOST,
        )
        for host, name in names.items()
    ]
    if case.link == study.HOST_TO_HOST:
        hosts = {host: local.in_namespace(names[host]) for host in names}
        addresses = dict(zip(names, underlay.ADDRESSES, strict=True))
        pairs = [
            endpoint.Pair(hosts[placement.client], hosts[far], addresses[far])
            for placement in plan.placements
            for far in [str(placement.server)]
        ]
    else:
        pairs = [
            endpoint.Pair(
                _guest(kind, pair.client, wanted),
                _guest(kind, pair.server, wanted) if pair.server else None,
                pair.address,
            )
            for pair in wanted.pairs
        ]
    pids = [pid for part in parts for pid in part.pids]
    if case.neighbours.busy:
        pids += _keep_busy(wanted)
    with isolation.awake(pids):
        for pair in pairs:
            cases.prepare(pair, case.name)
    return cases.Built(
        {'': pairs}, tuple(pids), parts[0].offloads, tuple(names.values())
    )


def _guest(
    kind: type[guest.Guest], port: layout.Port, wanted: layout.Layout
) -> guest.Guest:
    is_bridged = port in wanted.neighbours and wanted.case.link in _PLUGINS
    return kind(
        port_id=port.id,
        # A tester's bridge comes later, with its plug.
        bridge=f'qbr{port.id}'[:14] if is_bridged else None,
        mac=port.mac,
        addresses=(port.network.cidr(port.address),),
        mtu=wanted.mtu,
        gateway=port.network.gateway,
        is_quiet=not port.network.is_ipv6,
    )


def _furnish(
    wanted: layout.Layout, name: str, namespace: str, kind: type[guest.Guest]
) -> cases.Built:
    case = wanted.case
    testers, neighbours = (
        [port for port in ports if port.host == name]
        for ports in (wanted.testers, wanted.neighbours)
    )
    own_routers = [router for router in wanted.routers if router.host == name]
    ports = testers + neighbours
    host = compute_host.ComputeHost(
        namespace, [_guest(kind, port, wanted) for port in testers]
    )
    flows = list(agent_flows.INTEGRATION)
    if ports:
        host.add_ovs_bridge('br-int')
        if case.link in _PLUGINS:
            host.plug_guests(_PLUGINS[case.link])
            macs = {port.id: port.mac for port in neighbours}
            bulk_ports.add_these(
                host.switch, case.link, macs, wanted.mtu, is_quiet=True
            )
        for port in neighbours if case.neighbours.busy else ():
            _guest(guest.Guest, port, wanted).create()
        if case.link == study.DIRECT:
            bulk_ports.add_taps(host.switch, [port.id for port in ports])
        routers.add(host.switch, own_routers, wanted.mtu, namespace)
    if len(wanted.hosts) > 1:
        networks = {port.network for port in ports}
        networks |= {network for r in own_routers for network, _ in r.legs}
        vlans = sorted(network.number for network in networks)
        flows += underlay.join(host, wanted.hosts.index(name), case, vlans)
    if ports:
        flows += _bind(host, ports, wanted)
        host.switch.replace_flows('br-int', flows)
        _secure(host, ports, case.firewall)
    return cases.Built({}, host.pids, tuple(host.offloads(case.name)), ())


def _bind(
    host: compute_host.ComputeHost,
    ports: Sequence[layout.Port],
    wanted: layout.Layout,
) -> list[str]:
    """Do as the agent does with each port. Return the flows for them."""
    prefix = _PREFIXES[wanted.case.link]
    tags, flows = [], []
    for meter, port in enumerate(ports, 1):
        name = f'{prefix}{port.id}'[:14]
        tags += ['--', 'set', 'Port', name, f'tag={port.network.number}']
        # The native driver keeps a port from spoofing by itself.
        if wanted.case.firewall != study.NATIVE_FIREWALL:
            flows += agent_flows.for_port(name, port.mac, port.address)
        if wanted.is_limited and port in wanted.testers:
            host.switch.ofctl(
                *('-OOpenFlow13', 'add-meter', 'br-int'),
                f'meter={meter},kbps,burst,band=type=drop,'
                f'rate={study.QOS_KBIT_S},burst_size={study.QOS_KBIT_S}',
            )
            flows += [agent_flows.for_limit(name, port.mac, meter)]
    host.switch.vsctl(*tags)
    return flows


def _secure(
    host: compute_host.ComputeHost,
    ports: Sequence[layout.Port],
    driver_name: str,
) -> None:
    # Neutron is slow to import, and hosts without guests do without it.
    from os_vif_internalport.bench.lab.network import firewall

    @functools.cache
    def group(spare: int, is_ipv6: bool) -> list[firewall.Rule]:
        kind: Literal['IPv4', 'IPv6'] = 'IPv6' if is_ipv6 else 'IPv4'
        icmp = 'ipv6-icmp' if is_ipv6 else 'icmp'
        numbers = range(_FIRST_SPARE_PORT, _FIRST_SPARE_PORT + spare)
        return [
            *firewall.ALLOW_EGRESS,
            *(firewall.Rule('ingress', kind, 'tcp', (n, n)) for n in numbers),
            *(
                firewall.Rule('ingress', kind, protocol)
                for protocol in (icmp, 'tcp', 'udp')
            ),
        ]

    host.secure(
        driver_name,
        [
            firewall.Port(
                port.id,
                f'network-{port.network.number}',
                port.mac,
                [port.address],
                group(port.rules, port.network.is_ipv6),
                port.network.number,
            )
            for port in ports
        ],
    )


def _keep_busy(wanted: layout.Layout) -> list[int]:
    """Have each neighbour ping its router about once a second."""
    ports = wanted.neighbours
    for port in (ports[0], ports[-1]):
        vm = _guest(guest.Guest, port, wanted)
        to_router = endpoint.Pair(vm, None, port.network.gateway)
        cases.check(to_router, f'a neighbour in {wanted.case.name}')
    return [
        subprocess.Popen(
            [
                *('ip', 'netns', 'exec', f'vm-{port.id}', 'ping', '-nq'),
                # Out of step, or they would all send at once.
                f'-i{0.8 + 0.4 * index / len(ports):.3f}',
                port.network.gateway,
            ],
            stdout=subprocess.DEVNULL,
        ).pid
        for index, port in enumerate(ports)
    ]
