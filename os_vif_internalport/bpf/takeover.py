# SPDX-License-Identifier: Apache-2.0
"""The way in from an iptables driver, with its connections."""

from __future__ import annotations

import collections
from collections.abc import Container
from collections.abc import Iterable
from collections.abc import Mapping
import errno
import socket

from os_vif_internalport.bpf import attachment
from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import programs as programs_
from os_vif_internalport.bpf.policy import rules
from os_vif_internalport.kernel import conntrack
from os_vif_internalport.kernel import device_groups
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import netlink

_ICMP = (socket.IPPROTO_ICMP, socket.IPPROTO_ICMPV6)
_OPENING = (
    conntrack.TcpState.SYN_SENT,
    conntrack.TcpState.SYN_SENT2,
    conntrack.TcpState.SYN_RECV,
)


class Takeover:
    def __init__(self, programs: programs_.Programs) -> None:
        self._programs = programs
        self._zones = conntrack.zones()
        #: The ports that iptables still filters.
        self.short_ids = set(self._zones)
        self._conntrack = conntrack.Follower(set(self._zones.values()))
        #: By zone and name. They wait for their port's rules, however late.
        self._waiting: dict[int, dict[bytes, conntrack.Connection]]
        self._waiting = collections.defaultdict(dict)
        self._seen: set[bytes] = set()
        self._unsettled: set[bytes] = set()

    def spare(self, ours: Container[str]) -> None:
        """Have the guard let be the ports that iptables alone filters."""
        for short_id in self.short_ids:
            if short_id not in ours and (qvb := hooks.devices(short_id).qvb):
                with netlink.unless(errno.ENODEV):
                    links.set_group(qvb, device_groups.FILTERED)

    def adopt(
        self, heirs: Mapping[attachment.Attachment, frozenset[rules.Source]]
    ) -> None:
        """Give these ports their connections that they have not got yet."""
        if self.short_ids.intersection(port.short_id for port in heirs):
            self._read()
        for port, sources in heirs.items():
            zone = self._zones.get(port.short_id, 0)
            for each in self._waiting.pop(zone, {}).values():
                # Conntrack does not say which end is the guest's.
                direction = layout.Direction(
                    _claim(sources, each.destination)
                    > _claim(sources, each.source)
                )
                connections.adopt(self._programs, port.slot, direction, each)

    def end(self) -> None:
        """Empty the zones, which a later driver would give to other ports."""
        if self.short_ids:
            late = set(self._waiting)
            self._read()
            for zone in self._waiting.keys() - late:
                del self._waiting[zone]
            conntrack.delete(self._seen)
        self._conntrack.close()
        self.short_ids, self._seen, self._unsettled = set(), set(), set()

    def _read(self) -> None:
        again, self._unsettled = self._unsettled, set()
        for zone, name, each in self._conntrack.entries(again):
            self._seen.add(name)
            if each.protocol not in _ICMP:
                self._waiting[zone][name] = each
                if not each.is_replied or each.state in _OPENING:
                    self._unsettled.add(name)


def _claim(sources: Iterable[rules.Source], address: conntrack.Address) -> int:
    """Return the length of the port's longest prefix for that address."""
    number = int.from_bytes(address.packed.ljust(16, b'\0'), 'big')
    lengths = (
        length
        for _, (version, first, length) in sources
        if version == address.version
        and not (int.from_bytes(first, 'big') ^ number) >> 128 - length
    )
    return max(lengths, default=-1)
