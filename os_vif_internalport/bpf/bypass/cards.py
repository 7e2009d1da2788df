# SPDX-License-Identifier: Apache-2.0
"""The devices by which frames leave the host, and our programs on them.

Nothing beneath such a device is skipped, so it may be a bond, a VLAN or a
bridge over any cards.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import errno
import socket

from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf.bypass import switch
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import tc

#: The programs of a device: on its ingress, and on its egress.
Role = tuple[str, ...]
_CARD = ('card_ingress', 'card_egress')
_VTEP = ('vtep_ingress', 'vtep_egress')
_TUNNEL = ('tunnel_ingress',)

_NAME = 'internalport-bypass'
_SIDES = (tc.INGRESS, tc.EGRESS)
_PRIORITY = 1
# A card itself has no kind.
_PORT_KINDS = {None, 'bond', 'team', 'vlan', 'veth', 'macvlan'}
_VTEP_KINDS = {*_PORT_KINDS, 'bridge', 'openvswitch'}


class Cards:
    def __init__(self, programs: Mapping[str, libbpf.Program]) -> None:
        self._programs = programs
        self._hooked = set(_others_with_clsact())

    def hook(
        self,
        interfaces: Sequence[switch.Interface],
        qdiscs: Mapping[int, set[str]],
        has_ipsec: bool,
    ) -> dict[str, str | None]:
        """Return what keeps each type of network to the slow way."""
        wanted: dict[int, Role] = {}
        vlan = [*_ports_of_bridges(interfaces, qdiscs, wanted)]
        tunnels: dict[int, Role] = {}
        vxlan = [*_tunnels(interfaces, qdiscs, tunnels)]
        if has_ipsec:
            vxlan.insert(0, 'the host has IPsec policies, or may have')
        wanted |= {} if vxlan else tunnels
        for index in self._hooked - wanted.keys():
            _unhook(index)
        self._hooked = set(wanted)
        for index, role in wanted.items():
            try:
                self._attach(index, role)
            except OSError as error:
                failures = vlan if role is _CARD else vxlan
                failures.append(f'a card takes no program: {error.strerror}')
        first = next(iter(vlan), None)
        return {'flat': first, 'vlan': first, 'vxlan': next(iter(vxlan), None)}

    def _attach(self, index: int, role: Role) -> None:
        tc.add_qdisc(index, 'clsact')
        for side, name in zip(_SIDES, role):
            program = self._programs[name]
            if [f.program_id for f in tc.filters(index, side)] != [program.id]:
                tc.put_bpf(index, side, _PRIORITY, program.fd, _NAME, 0)


def release() -> None:
    """Take off what an earlier agent has put on any device."""
    for index in _others_with_clsact():
        _unhook(index)


def _others_with_clsact() -> Iterator[int]:
    found = tc.with_clsact()
    for index, name in socket.if_nameindex():
        if index in found and not name.startswith(hooks.PREFIXES):
            yield index


def _unhook(index: int) -> None:
    with netlink.unless(errno.ENODEV, errno.ENOENT, errno.EINVAL):
        names = {s: [f.name for f in tc.filters(index, s)] for s in _SIDES}
        if {name for its in names.values() for name in its} == {_NAME}:
            tc.delete_qdisc(index, 'clsact')
            return
        for side in (side for side in _SIDES if _NAME in names[side]):
            tc.delete_bpf(index, side, _PRIORITY)


def _ports_of_bridges(
    interfaces: Iterable[switch.Interface],
    qdiscs: Mapping[int, set[str]],
    wanted: dict[int, Role],
) -> Iterator[str]:
    names = [
        each.name
        for each in interfaces
        if each.type in ('', 'system')
        and not (each.port_id or links.NAME.fullmatch(each.name))
    ]
    if not (found := links.read(names)):
        yield 'no bridge of Open vSwitch has a card as its port'
    for link in found.values():
        if obstacle := _against(link, _PORT_KINDS, qdiscs):
            yield obstacle
        else:
            wanted[link.index] = _CARD


def _tunnels(
    interfaces: Iterable[switch.Interface],
    qdiscs: Mapping[int, set[str]],
    wanted: dict[int, Role],
) -> Iterator[str]:
    tunnels = [each for each in interfaces if each.type == 'vxlan']
    options = [each.options for each in tunnels]
    if not options:
        yield 'this host has no tunnel yet'
    if any(each.get('csum') == 'true' for each in options):
        yield 'the tunnels have UDP checksums'
    if any(each.get('df_default') == 'false' for each in options):
        yield 'the tunnels may be fragmented'
    for address in {each.get('local_ip', '') for each in options}:
        link = links.with_ipv4_address(address)
        if not link:
            yield f"the tunnels' local_ip is no IPv4 address here: {address}"
        elif obstacle := _against(link, _VTEP_KINDS, qdiscs):
            yield obstacle
        else:
            wanted[link.index] = _VTEP
    ports = {each.udp_port for each in tunnels}
    for link in links.read(f'vxlan_sys_{port}' for port in ports).values():
        if qdiscs.get(link.index, set()) - tc.PLAIN_QDISCS - {'clsact'}:
            yield f'{link.name} has a bandwidth limit'
        elif obstacle := _against(link, {'vxlan'}, qdiscs):
            yield obstacle
        else:
            wanted[link.index] = _TUNNEL


def _against(
    link: links.Link, kinds: set[str | None], qdiscs: Mapping[int, set[str]]
) -> str | None:
    if link.kind not in kinds or not link.mac:
        return f'{link.name} is a kind of device that the bypass does not know'
    if (
        'ingress' in qdiscs.get(link.index, ())
        or any(
            each.name != _NAME
            for side in _SIDES
            for each in tc.filters(link.index, side)
        )
        or libbpf.count_tcx(link.index)
    ):
        return f'another program has a qdisc or filters on {link.name}'
    return None
