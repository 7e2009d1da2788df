# SPDX-License-Identifier: Apache-2.0
"""Follows what Open vSwitch has: its ports, and what needs every packet."""

from __future__ import annotations

from collections.abc import Iterator
import dataclasses
import re
import subprocess
import time
from typing import Any
from typing import NamedTuple

from ovs.db import idl
from ovsdbapp.backend.ovs_idl import idlutils

from os_vif_internalport.kernel import openflow

_RETRY_S = 2
_COLUMNS = {
    'Open_vSwitch': 'other_config',
    'Bridge': 'name datapath_type ports mirrors sflow netflow ipfix',
    'Port': 'interfaces tag other_config',
    'Interface': 'name type ofport options external_ids',
    **dict.fromkeys(('Mirror', 'sFlow', 'NetFlow', 'IPFIX'), 'external_ids'),
}
_OBSERVERS = {
    'mirrors': 'a mirror',
    'sflow': 'sFlow',
    'netflow': 'NetFlow',
    'ipfix': 'IPFIX',
}
_UDP_PORTS = {'vxlan': 4789, 'geneve': 6081, 'gtpu': 2152, 'lisp': 4341}
_TAAS_PATCH = 'patch-int-tap'
_WATCHFUL_FLOWS = {
    'samples packets': re.compile(r'sample\('),
    'decides by conntrack': re.compile(r'ct_state=[-+a-z]*(inv|est|new)'),
    'copies packets': re.compile(
        r'NORMAL.*output:|output:\d.*(NORMAL|resubmit|goto_table)'
    ),
}
_METERED = re.compile(r'^(.*)actions=.*meter:', re.MULTILINE)
_WHOSE = re.compile(r'(?:in_port|dl_dst)=([0-9a-f:]+)[ ,]')


class Interface(NamedTuple):
    name: str
    type: str
    bridge: str
    ofport: str
    #: These two are empty unless it is a Neutron port's.
    port_id: str
    mac: str
    #: Its network's: the VLAN id on br-int, the type, and the id on the wire.
    tag: int | None
    network_type: str
    segment: int
    #: A tunnel's.
    options: dict[str, str]

    @property
    def udp_port(self) -> int | None:
        """That of a tunnel."""
        given = self.options.get('dst_port', '')
        return int(given) if given.isdecimal() else _UDP_PORTS.get(self.type)


@dataclasses.dataclass(frozen=True)
class Facts:
    #: Why nothing may bypass it.
    obstacle: str | None
    interfaces: tuple[Interface, ...] = ()
    #: The ids of the ports that have a meter.
    metered: frozenset[str] = frozenset()


class Switch:
    def __init__(self, connection: str) -> None:
        self._connection = connection
        self._replica: Any = None
        self._seen = -1
        self._bridges: dict[str, _Bridge] = {}
        self._retry_at = 0.0
        self._rows = self._facts = Facts(None)

    def facts(self) -> Facts:
        """They are no older than this call."""
        if not self._has_replica():
            return Facts(f'OVSDB does not answer at {self._connection}')
        is_new = self._replica.change_seqno != self._seen
        if is_new:
            self._rows = _read(self._replica.tables)
            self._follow({each.bridge for each in self._rows.interfaces})
            self._seen = self._replica.change_seqno
        for bridge in self._bridges.values():
            is_new |= bridge.refresh()
        if is_new:
            self._facts = self._with_flows()
        return self._facts

    def _has_replica(self) -> bool:
        if not self._replica and time.monotonic() > self._retry_at:
            self._retry_at = time.monotonic() + _RETRY_S
            try:
                helper = idlutils.get_schema_helper(
                    self._connection, 'Open_vSwitch'
                )
            # It raises nothing narrower.
            except Exception:
                return False
            for table, columns in _COLUMNS.items():
                helper.register_columns(table, columns.split())
            self._replica = idl.Idl(self._connection, helper)
        if not self._replica:
            return False
        # It takes only so many messages at a time.
        while self._replica.run():
            pass
        return bool(
            self._replica.state == idl.Idl.IDL_S_MONITORING
            and self._replica._session.is_connected()
        )

    def _follow(self, names: set[str]) -> None:
        for name in self._bridges.keys() - names:
            self._bridges.pop(name).close()
        for name in names - self._bridges.keys():
            self._bridges[name] = _Bridge(name, self._connection)

    def _with_flows(self) -> Facts:
        obstacles, metered = [self._rows.obstacle], set()
        for name, bridge in self._bridges.items():
            its = [i for i in self._rows.interfaces if i.bridge == name]
            obstacles += bridge.obstacles(its)
            for match in bridge.metered:
                named = _WHOSE.findall(match)
                ids = {
                    each.port_id
                    for each in its
                    if each.port_id and {each.ofport, each.mac} & {*named}
                }
                metered |= ids
                if not ids:
                    obstacles.append(f"{name} has a meter that is no port's")
        obstacle = next(filter(None, obstacles), None)
        return Facts(obstacle, self._rows.interfaces, frozenset(metered))


class _Bridge:
    def __init__(self, name: str, connection: str) -> None:
        self._name, self._connection = name, connection
        self._news: openflow.News | None = None
        self._retry_at = 0.0
        self._flows = ''
        self._obstacles: list[str] = []
        #: The matches of the flows that have a meter.
        self.metered: list[str] = []

    def refresh(self) -> bool:
        """Return whether anything may have changed."""
        try:
            if not self._news:
                if time.monotonic() < self._retry_at:
                    return False
                self._news = openflow.News(self._name, self._connection)
            elif not self._news.has_come():
                return False
            self._flows = openflow.flows(self._name, self._connection)
        except (OSError, subprocess.TimeoutExpired) as error:
            self.close()
            # A new bridge, as each trunk has, is in OVSDB a moment earlier.
            if not isinstance(error, FileNotFoundError) or error.filename:
                self._retry_at = time.monotonic() + _RETRY_S
            before = self._obstacles
            self._obstacles = [
                f'the flows of {self._name} cannot be followed: {error}'
            ]
            return self._obstacles != before
        self._obstacles = [
            f'a flow of {self._name} {what}'
            for what, pattern in _WATCHFUL_FLOWS.items()
            if pattern.search(self._flows)
        ]
        self.metered = _METERED.findall(self._flows)
        return True

    def obstacles(self, interfaces: list[Interface]) -> Iterator[str]:
        for each in interfaces:
            if each.name == _TAAS_PATCH and re.search(
                rf'output:{each.ofport}\b', self._flows
            ):
                yield 'Tap-as-a-Service copies packets on this host'
        yield from self._obstacles

    def close(self) -> None:
        if self._news:
            self._news.close()
        self._news = None


def _read(tables: Any) -> Facts:
    interfaces: list[Interface] = []
    obstacles = []
    for root in tables['Open_vSwitch'].rows.values():
        if root.other_config.get('hw-offload') == 'true':
            obstacles.append('Open vSwitch offloads to hardware')
    for bridge in tables['Bridge'].rows.values():
        name = bridge.name
        if bridge.datapath_type not in ('', 'system'):
            obstacles.append(f'{name} has the userspace datapath')
        for column, what in _OBSERVERS.items():
            if getattr(bridge, column):
                obstacles.append(f'{name} has {what}')
        for port in bridge.ports:
            interfaces += _interfaces(name, port)
    return Facts(next(iter(obstacles), None), tuple(interfaces))


def _interfaces(bridge: str, port: Any) -> Iterator[Interface]:
    network = port.other_config
    segment = network.get('segmentation_id', '')
    for row in port.interfaces:
        ids = row.external_ids
        yield Interface(
            name=row.name,
            type=row.type,
            bridge=bridge,
            ofport=''.join(map(str, row.ofport)),
            port_id=ids.get('iface-id', ''),
            mac=ids.get('attached-mac', '').lower(),
            tag=next(iter(port.tag), None),
            network_type=network.get('network_type', ''),
            segment=int(segment) if segment.isdecimal() else 0,
            options=row.options,
        )
