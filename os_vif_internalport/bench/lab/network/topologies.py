# SPDX-License-Identifier: Apache-2.0
"""Builds a case of a scenario: Shaker's topology, on one or two hosts."""

from collections.abc import Sequence
import dataclasses
import functools
import subprocess
from typing import Literal
import uuid

from os_vif_internalport.bench.lab.network import agent_flows
from os_vif_internalport.bench.lab.network import binding
from os_vif_internalport.bench.lab.network import bulk_ports
from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.network import guest
from os_vif_internalport.bench.lab.network import isolation
from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.lab.network import routers
from os_vif_internalport.bench.lab.network import tap_guest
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
    wanted = layout.StudyLayout(plan, case, uuid.uuid4().hex[-12:])
    built = wire(wanted, kind)
    names = dict(zip(wanted.hosts, built.namespaces, strict=True))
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
                guest_of(kind, pair.client, wanted),
                guest_of(kind, pair.server, wanted) if pair.server else None,
                pair.address,
            )
            for pair in wanted.pairs
        ]
    pids = list(built.pids)
    if case.neighbours.busy:
        pids += _keep_busy(wanted)
    with isolation.awake(pids):
        for pair in pairs:
            cases.prepare(pair, case.name)
    return dataclasses.replace(built, pairs={'': pairs}, pids=tuple(pids))


def wire(wanted: layout.Layout, kind: type[guest.Guest]) -> cases.Built:
    """Make the hosts, with all that is on them. The pairs are the caller's."""
    names = tuple(map(wanted.namespace, wanted.hosts))
    programs.ip(*(f'netns add {name}' for name in names))
    if len(names) > 1:
        underlay.lay_cables(names, wanted.case)
    parts = [
        isolation.furnish(
            name,
            wanted.case.name,
            functools.partial(_furnish, wanted, host, kind),
            has_firewall=wanted.case.link != study.HOST_TO_HOST,
        )
        for host, name in zip(wanted.hosts, names, strict=True)
    ]
    pids = tuple(pid for part in parts for pid in part.pids)
    return cases.Built({}, pids, parts[0].offloads, names)


def guest_of(
    kind: type[guest.Guest], port: layout.Port, wanted: layout.Layout
) -> guest.Guest:
    is_bridged = port in wanted.neighbours and wanted.case.link in _PLUGINS
    return (tap_guest.TapGuest if port.is_tap else kind)(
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
    wanted: layout.Layout, name: str, kind: type[guest.Guest]
) -> cases.Built:
    case = wanted.case
    testers, neighbours = (
        [port for port in ports if port.host == name]
        for ports in (wanted.testers, wanted.neighbours)
    )
    ports = testers + neighbours
    host = compute_host.ComputeHost(
        wanted.namespace(name),
        [guest_of(kind, port, wanted) for port in testers],
    )
    flows, router_ports = list(agent_flows.INTEGRATION), []
    if ports:
        host.add_ovs_bridge('br-int')
        if case.link in _PLUGINS:
            host.plug_guests(_PLUGINS[case.link])
            macs = {port.id: port.mac for port in neighbours}
            bulk_ports.add_these(
                host.switch, case.link, macs, wanted.mtu, is_quiet=True
            )
        for port in neighbours if case.neighbours.busy else ():
            guest_of(guest.Guest, port, wanted).create()
        if case.link == study.DIRECT:
            bulk_ports.add_taps(host.switch, [port.id for port in ports])
        router_ports = routers.add(host.switch, wanted, name)
    bindings = router_ports + [
        binding.Binding(
            port.id,
            port.mac,
            port.network.number,
            wanted.network_type(port.network),
        )
        for port in ports
    ]
    if len(wanted.hosts) > 1:
        vlans = {
            kind: sorted({b.vlan for b in bindings if b.network_type == kind})
            for kind in sorted({b.network_type for b in bindings})
        }
        flows += underlay.join(host, wanted.hosts.index(name), case, vlans)
    if ports:
        binding.write(host.switch, bindings)
        flows += _port_flows(host, ports, wanted)
        host.switch.replace_flows('br-int', flows)
        _secure(host, ports, wanted, [each.port_id for each in router_ports])
    return cases.Built({}, host.pids, tuple(host.offloads(case.name)), ())


def _port_flows(
    host: compute_host.ComputeHost,
    ports: Sequence[layout.Port],
    wanted: layout.Layout,
) -> list[str]:
    """Return the agent's flows for these ports, and add their meters."""
    prefix = _PREFIXES[wanted.case.link]
    flows = []
    for meter, port in enumerate(ports, 1):
        name = f'{prefix}{port.id}'[:14]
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
    return flows


def _secure(
    host: compute_host.ComputeHost,
    ports: Sequence[layout.Port],
    wanted: layout.Layout,
    router_port_ids: Sequence[str],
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

    present = [
        firewall.Port(
            port.id,
            f'network-{port.network.number}',
            port.mac,
            [port.address],
            group(port.rules, port.network.is_ipv6),
            port.network.number,
            wanted.network_type(port.network),
        )
        for port in ports
    ]
    first = present[0]
    absent = [
        dataclasses.replace(
            port, vlan=first.vlan, network_type=first.network_type
        )
        for port in firewall.neighbours(
            wanted.absent_neighbours, group(0, False), besides=present
        )
    ]
    agent = firewall.Agent(router_port_ids, is_egress_direct=True)
    if wanted.case.has_bypass:
        agent = dataclasses.replace(
            agent,
            bypass='all' if len(wanted.hosts) > 1 else 'host',
            bypassing=[port.id for port in ports if port in wanted.testers],
        )
    host.secure(wanted.case.firewall, present + absent, agent)


def _keep_busy(wanted: layout.Layout) -> list[int]:
    """Have each neighbour ping its router about once a second."""
    ports = wanted.neighbours
    for port in (ports[0], ports[-1]):
        vm = guest_of(guest.Guest, port, wanted)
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
