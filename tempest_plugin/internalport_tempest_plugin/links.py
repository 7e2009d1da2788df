# SPDX-License-Identifier: Apache-2.0
"""Switches the links of servers' ports, and puts them back."""

from collections.abc import Sequence
from concurrent import futures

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
        for host in {server.host for server in self._servers}:
            host.confirm_driver()
        self._links = [_Link(server) for server in self._servers]
        self.addCleanup(self._switch, [each.case for each in self._links])

    def use(self, case: str) -> None:
        """Return once the hosts say that every port has this link."""
        self._switch([case] * len(self._links))

    def _switch(self, cases: Sequence[str]) -> None:
        # A conversion mostly waits for Neutron's agent.
        with futures.ThreadPoolExecutor() as pool:
            list(pool.map(_Link.switch, self._links, cases))


class _Link:
    def __init__(self, server: servers_.Server) -> None:
        self._host = server.host
        self._port_id = server.port.id
        self._ends = [server.port.device(prefix) for prefix in ('qvb', 'qvo')]
        self._turned_off: dict[str, dict[str, bool]] = {}
        self.case = self._healthy_link()

    def switch(self, case: str) -> None:
        while self._turned_off:
            self._host.set_offloads(*self._turned_off.popitem())
        link = INTERNAL if case == INTERNAL else VETH
        if link != self.case:
            # Until it is confirmed, putting it back takes a conversion too.
            self.case = ''
            self._host.convert(self._port_id, link)
        self.case = self._healthy_link()
        if self.case != link:
            raise shell.Error(
                f'the link did not switch: port {self._port_id} on '
                f'{self._host.name} is {self.case}, not {link}'
            )
        for end in self._ends if case == NO_OFFLOADS else ():
            before = self._turned_off[end] = self._host.offloads(end)
            self._host.set_offloads(end, dict.fromkeys(before, False))

    def _healthy_link(self) -> str:
        status = self._host.status(self._port_id)
        if status is None or status.problems:
            cause = '; '.join(status.problems) if status else 'not hybrid'
            raise shell.Error(
                f'port {self._port_id} on {self._host.name} is {cause}'
            )
        return status.link
