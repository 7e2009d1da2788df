# SPDX-License-Identifier: Apache-2.0
"""Follows the guests' ports, and the limits that the kernel has on them."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Mapping
import socket

from os_vif_internalport.bpf import attachment
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import notices
from os_vif_internalport.bpf import ports as ports_
from os_vif_internalport.bpf.bypass import plan
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import tc


class Guests:
    def __init__(self, ports: ports_.Ports) -> None:
        self._ports = ports
        groups = netlink.LINKS | netlink.TC | netlink.IPV4_ADDRESSES
        self._news = netlink.News(netlink.ROUTE, groups)
        #: By the index of a qvb, whether another program has filters on it.
        self._is_shared: dict[int, bool] = {}

    def has_news(self) -> bool:
        """Of any device of the host."""
        news = self._news.read()
        if news is None:
            self._is_shared.clear()
        for _, body in news or ():
            self._is_shared.pop(links.index_in(body), None)
        return news != []

    def read(self, qdiscs: Mapping[int, set[str]]) -> Iterator[plan.Guest]:
        indexes = {name: index for index, name in socket.if_nameindex()}
        subports = self._ports.subports()
        for port in self._ports.all():
            qvb = indexes.get(f'qvb{port.short_id}', 0)
            qvo = indexes.get(f'qvo{port.short_id}', 0)
            if qvb or port.short_id in subports:
                kinds = qdiscs.get(qvb, set()) - {'clsact'}
                kinds |= qdiscs.get(qvo, set())
                mode = self._ports.maps.port(port.slot).mode
                yield plan.Guest(
                    port.short_id,
                    port.slot,
                    is_stateful=mode == layout.Mode.STATEFUL,
                    is_limited=bool(kinds - tc.PLAIN_QDISCS)
                    or self._has_foreign_filter(port, qvb),
                    is_subport=not qvb,
                )

    def _has_foreign_filter(
        self, port: attachment.Attachment, qvb: int
    ) -> bool:
        if qvb and qvb not in self._is_shared:
            self._is_shared[qvb] = any(
                not each.program_id
                for hook in hooks.QVB
                for each in hooks.filters(qvb, hook)
            )
        return notices.Notice.TCX in port.notices or self._is_shared.get(
            qvb, False
        )
