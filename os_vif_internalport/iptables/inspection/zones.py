# SPDX-License-Identifier: Apache-2.0
"""Ports' connections. Neutron gives each port a conntrack zone of its own."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import errno
import functools
import itertools
from typing import NamedTuple

from os_vif_internalport import exception
from os_vif_internalport import names
from os_vif_internalport.contract import insight
from os_vif_internalport.contract import protocols
from os_vif_internalport.contract import query
from os_vif_internalport.iptables.audit import packet
from os_vif_internalport.iptables.audit import ranges
from os_vif_internalport.iptables.audit import snapshot
from os_vif_internalport.kernel import conntrack

_ENDED_AT_ONCE = 1000
_protocol_name = functools.cache(protocols.protocol_name)


class _Port(NamedTuple):
    name: str
    #: By IP version, the addresses that it may send from. The narrowest first.
    sources: Mapping[int, Sequence[tuple[int, int]]]

    def direction(self, of: conntrack.Connection) -> query.Direction:
        """An address pair may hold both ends. The closer fit is the guest."""
        source, destination = int(of.source), int(of.destination)
        # Only a guest that asks for an address sends from none.
        if not source:
            return query.Direction.EGRESS
        for first, last in self.sources.get(of.source.version, ()):
            if first <= source <= last:
                return query.Direction.EGRESS
            if first <= destination <= last:
                break
        return query.Direction.INGRESS


class Zones:
    def __init__(
        self,
        families: Sequence[snapshot.Family],
        ports: Mapping[str, names.Port],
    ) -> None:
        self._ports = {
            zone: _Port(
                name, {f.version: _sources(f, devices) for f in families}
            )
            for name, devices in ports.items()
            if (zone := _zone(families[0], devices))
        }

    def connections(
        self, selection: insight.Selection
    ) -> Iterator[insight.Connection]:
        return map(self._shown, self._entries(selection))

    def end_connections(
        self, selection: insight.Selection
    ) -> Iterator[insight.Connection]:
        entries = self._entries(selection)
        doubtful: dict[bytes, conntrack.Entry] = {}
        while batch := [*itertools.islice(entries, _ENDED_AT_ONCE)]:
            if conntrack.delete(each.name for each in batch) == len(batch):
                yield from map(self._shown, batch)
            else:
                doubtful.update((each.name, each) for each in batch)
        # Some had expired meanwhile, or the kernel would not delete them.
        again = self._entries(selection) if doubtful else ()
        left = sum(bool(doubtful.pop(each.name, None)) for each in again)
        yield from map(self._shown, doubtful.values())
        if left:
            raise exception.HostError(
                f'conntrack still has {left} of the connections'
            )

    def _entries(
        self, selection: insight.Selection
    ) -> Iterator[conntrack.Entry]:
        try:
            for entry in conntrack.dump(self._ports) if self._ports else ():
                if _fits(entry.connection, selection):
                    yield entry
        except OSError as error:
            if error.errno != errno.EPERM:
                raise
            raise exception.HostError(
                'only root can read the connections of conntrack'
            ) from error

    def _shown(self, entry: conntrack.Entry) -> insight.Connection:
        port, found = self._ports[entry.zone], entry.connection
        has_ports = found.protocol in protocols.WITH_PORTS
        state = 'REPLIED' if found.is_replied else 'UNREPLIED'
        return insight.Connection(
            port.name,
            port.direction(found).value,
            _protocol_name(found.protocol),
            str(found.source),
            found.source_port if has_ports else None,
            str(found.destination),
            found.destination_port if has_ports else None,
            found.state.name if found.protocol == protocols.TCP else state,
            None,
            found.left_s,
            None,
        )


def _fits(found: conntrack.Connection, wanted: insight.Selection) -> bool:
    has_ports = found.protocol in protocols.WITH_PORTS
    return (
        wanted.protocol in (None, found.protocol)
        and wanted.address in (None, found.source, found.destination)
        and (
            wanted.destination_port is None
            or (
                has_ports and wanted.destination_port == found.destination_port
            )
        )
    )


def _zone(family: snapshot.Family, port: names.Port) -> int | None:
    """A port that is stateless, or has no port security, may have none."""
    route = packet.route(port, query.Direction.EGRESS)
    zone = family.tracking(route, packet.Packet(0, 0)).zone
    return int(zone) if zone and zone.isdecimal() else None


def _sources(
    family: snapshot.Family, port: names.Port
) -> list[tuple[int, int]]:
    spans = (
        (pair.values(packet.Field.SOURCE) or ranges.EVERYTHING)[0]
        for pair in family.chains(port).pairs
    )
    return sorted(spans, key=lambda span: span[1] - span[0])
