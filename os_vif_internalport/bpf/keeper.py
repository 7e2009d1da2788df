# SPDX-License-Identifier: Apache-2.0
"""What goes on between the agent's calls, until the process ends."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterator
import errno
import logging
import socket
import struct
import threading
import time

from os_vif_internalport.bpf import guard as guard_
from os_vif_internalport.bpf import maps as maps_

LOG = logging.getLogger(__name__)

LEASE_S = 8
# libvirt deletes and adds a new tap's qdisc, and fails if ours comes between.
TAP_SETTLES_S = 1.0
_RENEWAL_S = 2
_PAUSE_S = 120
_TICK_S = 0.5
_LINKS_AND_TC = 0x1 | 0x8
# A message's length, and the device's index: links and tc have it alike.
_MESSAGE = struct.Struct('=I16xi')


class Lease:
    """While it is renewed, the guard holds and frames may skip the bridge."""

    def __init__(self, maps: maps_.Maps) -> None:
        self._maps = maps
        self._guard = guard_.Guard()
        self._paused_until = 0.0
        self._guard.place(LEASE_S)

    def start(self) -> None:
        self._maps.lease(LEASE_S)
        threading.Thread(target=self._renew, daemon=True).start()

    def pause(self) -> None:
        """Any change in nftables makes iptables-nft start its own over."""
        self._paused_until = time.monotonic() + _PAUSE_S - LEASE_S
        self._guard.renew(_PAUSE_S)

    def resume(self) -> None:
        self._paused_until = 0.0
        self._guard.renew(LEASE_S)

    def _renew(self) -> None:
        while True:
            time.sleep(_RENEWAL_S)
            try:
                self._maps.lease(LEASE_S)
                if time.monotonic() > self._paused_until:
                    self._guard.renew(LEASE_S)
            except OSError:
                LOG.exception('The lease of the BPF firewall was not renewed')


class Watch:
    """Hears of devices that change, from the moment that it is made."""

    def __init__(self) -> None:
        self._kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
        self._kernel.bind((0, _LINKS_AND_TC))

    def start(self, attend: Callable[[set[int] | None], None]) -> None:
        """Call with their indexes, with none now and then, or None for all."""
        threading.Thread(target=self._run, args=[attend], daemon=True).start()

    def _run(self, attend: Callable[[set[int] | None], None]) -> None:
        while True:
            try:
                attend(self._changes())
            except Exception:
                LOG.exception('The BPF firewall failed to follow a device')
                time.sleep(_TICK_S)

    def _changes(self) -> set[int] | None:
        indexes: set[int] = set()
        has_lost_some = False
        self._kernel.settimeout(_TICK_S)
        while True:
            try:
                indexes.update(_indexes(self._kernel.recv(1 << 16)))
            except (BlockingIOError, socket.timeout):
                return None if has_lost_some else indexes
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                has_lost_some = True
            self._kernel.settimeout(0)


def _indexes(data: bytes) -> Iterator[int]:
    offset = 0
    while offset + _MESSAGE.size <= len(data):
        length, index = _MESSAGE.unpack_from(data, offset)
        yield index
        offset += length + -length % 4
