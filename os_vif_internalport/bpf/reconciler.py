# SPDX-License-Identifier: Apache-2.0
"""Gives a port its programs again as soon as its devices change."""

from __future__ import annotations

import collections
import contextlib
import socket
import time

from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import ports as ports_
from os_vif_internalport.kernel import links
from os_vif_internalport.kernel import netlink
from os_vif_internalport.kernel import tc

_TICK_S = 0.5


class Reconciler:
    """It hears of devices that change from the moment that it is made."""

    def __init__(self, ports: ports_.Ports) -> None:
        self._ports = ports
        self._news = netlink.News(netlink.ROUTE, netlink.LINKS | netlink.TC)
        self._queue: collections.OrderedDict[str, None]
        self._queue = collections.OrderedDict()

    def step(self) -> None:
        """Wire one port, or wait a moment for one that needs it."""
        if not self._queue:
            now = time.monotonic()
            for port in self._ports.all():
                if (port.due or now) < now:
                    self._queue[port.short_id] = None
        self._listen(0 if self._queue else _TICK_S)
        if self._queue:
            short_id, _ = self._queue.popitem(last=False)
            if found := self._ports.by_short_id.get(short_id):
                ports_.wire(found)

    def _listen(self, wait_s: float) -> None:
        news = self._news.read(wait_s)
        if news is None:
            self._queue.update(
                (each.short_id, None) for each in self._ports.all()
            )
        for kind, body in news or ():
            if short_id := self._short_id_of(links.index_in(body)):
                self._queue[short_id] = None
                # That port may be open now. Any other only waits.
                if kind in tc.DELETIONS:
                    self._queue.move_to_end(short_id, last=False)

    def _short_id_of(self, index: int) -> str | None:
        with contextlib.suppress(OSError, OverflowError):
            name = socket.if_indextoname(index)
            if name.startswith(hooks.PREFIXES):
                return name[3:]
        # It may have been a port's, until it was deleted or renamed.
        return next(
            (p.short_id for p in self._ports.all() if index in p.devices), None
        )
