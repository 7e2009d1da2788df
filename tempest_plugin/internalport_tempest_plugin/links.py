# SPDX-License-Identifier: Apache-2.0
"""Switches the links of servers' ports, and puts them back."""

from collections.abc import Sequence
from concurrent import futures
import json

import fixtures

from internalport_tempest_plugin import servers as servers_
from os_vif_internalport.bench.cloud import shell

INTERNAL = 'internal'
VETH = 'veth'
NO_OFFLOADS = 'veth-no-offloads'


class Links(fixtures.Fixture):
    def __init__(self, *servers: servers_.Server) -> None:
        super().__init__()
        self._servers = servers

    def _setUp(self) -> None:
        self._links = [_Link(server) for server in self._servers]
        for host in {each.host for each in self._links}:
            host.confirm_driver()
        self._look(self._links)
        self.addCleanup(self._put_back, [each.kind for each in self._links])

    def use(self, case: str) -> None:
        """Return once the hosts say that every port has this link."""
        self._switch([case] * len(self._links))

    def userspace_hosts(self) -> list[str]:
        """Return the hosts on which an internal port is only a tap."""
        return sorted(
            {each.host.name for each in self._links if not each.is_in_kernel()}
        )

    def _put_back(self, kinds: Sequence[str]) -> None:
        # The watcher may have converted a port meanwhile.
        self._look([each for each in self._links if each.kind])
        self._switch(kinds)

    def _switch(self, cases: Sequence[str]) -> None:
        wanted = {
            link: INTERNAL if case == INTERNAL else VETH
            for link, case in zip(self._links, cases, strict=True)
        }
        for link in self._links:
            link.restore_offloads()
        due = [link for link, kind in wanted.items() if link.kind != kind]
        # A conversion mostly waits for Neutron's agent.
        with futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda link: link.convert(wanted[link]), due))
        self._look(due)
        for link, case in zip(self._links, cases, strict=True):
            if link.kind != wanted[link]:
                raise shell.Error(
                    f'the link did not switch: {link} is {link.kind}, not '
                    f'{wanted[link]}'
                )
            if case == NO_OFFLOADS:
                link.turn_off_offloads()

    def _look(self, links: Sequence['_Link']) -> None:
        """Ask each host once for the kind of these, which must be healthy."""
        found = {host: host.ports() for host in {each.host for each in links}}
        for link in links:
            status = found[link.host].get(link.port_id)
            if status is None or status.problems:
                cause = '; '.join(status.problems) if status else 'not hybrid'
                raise shell.Error(f'{link} is {cause}')
            link.kind = status.link


class _Link:
    def __init__(self, server: servers_.Server) -> None:
        self.host, self.port_id = server.host, server.port.id
        #: Empty until the host has said.
        self.kind = ''
        self._ends = [server.port.device(prefix) for prefix in ('qvb', 'qvo')]
        self._turned_off: dict[str, dict[str, bool]] = {}

    def __str__(self) -> str:
        return f'port {self.port_id} on {self.host.name}'

    def convert(self, kind: str) -> None:
        # Until it is confirmed, putting it back takes a conversion too.
        self.kind = ''
        self.host.convert(self.port_id, kind)

    def turn_off_offloads(self) -> None:
        for end in self._ends:
            before = self._turned_off[end] = self.host.offloads(end)
            self.host.set_offloads(end, dict.fromkeys(before, False))

    def restore_offloads(self) -> None:
        while self._turned_off:
            self.host.set_offloads(*self._turned_off.popitem())

    def is_in_kernel(self) -> bool:
        # A host may have bridges of both kinds, so ask about this very port.
        qvb, qvo = self._ends
        kind = self._link_info(qvb)['info_kind']
        if kind == 'veth':
            kind = self._link_info(qvo).get('info_slave_kind', '')
        return kind == 'openvswitch'

    def _link_info(self, device: str) -> dict[str, str]:
        show = ('ip', '-json', '-details', 'link', 'show', device)
        return dict(json.loads(self.host.root.output(*show))[0]['linkinfo'])
