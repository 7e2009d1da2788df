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

from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf.bypass import card_hooks
from os_vif_internalport.bpf.bypass import switch
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import tc

#: The programs of a device: on its ingress, and on its egress.
Role = tuple[str, ...]
_CARD = ('card_ingress', 'card_egress')
_VTEP = ('vtep_ingress', 'vtep_egress')
_TUNNEL = ('tunnel_ingress',)

# A card itself has no kind.
_PORT_KINDS = {None, 'bond', 'team', 'vlan', 'veth', 'macvlan'}
_VTEP_KINDS = {*_PORT_KINDS, 'bridge', 'openvswitch'}


class Cards:
    def __init__(self, programs: Mapping[str, libbpf.Program]) -> None:
        self._programs = programs
        self._hooked = card_hooks.hooked()
        self._tcx: dict[int, list[int] | None] = {}

    def has_news(self) -> bool:
        """The kernel sends none when a tcx program comes or goes."""
        return any(libbpf.tcx_ids(i) != ids for i, ids in self._tcx.items())

    def hook(
        self,
        interfaces: Sequence[switch.Interface],
        qdiscs: Mapping[int, set[str]],
        has_ipsec: bool,
    ) -> dict[str, str | None]:
        """Return what keeps each type of network to the slow way."""
        self._tcx = {}
        wanted: dict[int, Role] = {}
        vlan = [*self._ports_of_bridges(interfaces, qdiscs, wanted)]
        tunnels: dict[int, Role] = {}
        vxlan = [*self._tunnels(interfaces, qdiscs, tunnels)]
        if has_ipsec:
            vxlan.insert(0, 'the host has IPsec policies, or may have')
        wanted |= {} if vxlan else tunnels
        for index in self._hooked - wanted.keys():
            card_hooks.detach(index)
        self._hooked = set(wanted)
        for index, role in wanted.items():
            try:
                card_hooks.attach(index, [self._programs[n] for n in role])
            except OSError as error:
                failures = vlan if role is _CARD else vxlan
                failures.append(f'a card takes no program: {error.strerror}')
        first = next(iter(vlan), None)
        return {'flat': first, 'vlan': first, 'vxlan': next(iter(vxlan), None)}

    def _ports_of_bridges(
        self,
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
            if obstacle := self._against(link, _PORT_KINDS, qdiscs):
                yield obstacle
            else:
                wanted[link.index] = _CARD

    def _tunnels(
        self,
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
                yield f"the tunnels' local_ip {address} is not here, in IPv4"
            elif obstacle := self._against(link, _VTEP_KINDS, qdiscs):
                yield obstacle
            else:
                wanted[link.index] = _VTEP
        ports = {each.udp_port for each in tunnels}
        for link in links.read(f'vxlan_sys_{port}' for port in ports).values():
            if qdiscs.get(link.index, set()) - tc.PLAIN_QDISCS - {'clsact'}:
                yield f'{link.name} has a bandwidth limit'
            elif not links.has_gro(link.name):
                # Only GRO tells the kernel where TCP's header is in what it
                # has unwrapped. Newer ones drop segments of GSO without that.
                yield f'{link.name} has GRO off'
            elif obstacle := self._against(link, {'vxlan'}, qdiscs):
                yield obstacle
            else:
                wanted[link.index] = _TUNNEL

    def _against(
        self,
        link: links.Link,
        kinds: set[str | None],
        qdiscs: Mapping[int, set[str]],
    ) -> str | None:
        name, index = link.name, link.index
        if link.kind not in kinds or not link.mac:
            return f'{name} is a kind of device that the bypass does not know'
        self._tcx[index] = libbpf.tcx_ids(index)
        if 'ingress' in qdiscs.get(index, ()) or card_hooks.is_shared(index):
            return f'another program has a qdisc or filters on {name}'
        return None
