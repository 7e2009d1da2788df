# SPDX-License-Identifier: Apache-2.0
"""While it goes on, the guard holds new ports, and frames skip the bridge."""

from __future__ import annotations

import time

from os_vif_internalport.bpf import guard as guard_
from os_vif_internalport.bpf import maps as maps_

VALID_S = 8
INTERVAL_S = 2
_PAUSE_S = 120


class Heartbeat:
    def __init__(self, guard: guard_.Guard, maps: maps_.Maps) -> None:
        self._guard, self._maps = guard, maps
        self._paused_until = 0.0

    def beat(self) -> None:
        self._maps.beat(VALID_S)
        if time.monotonic() > self._paused_until:
            self._guard.renew(VALID_S)

    def pause(self) -> None:
        """Any change in nftables makes iptables-nft start its own over."""
        self._paused_until = time.monotonic() + _PAUSE_S - VALID_S
        self._guard.renew(_PAUSE_S)

    def resume(self) -> None:
        self._paused_until = 0.0
        self.beat()
