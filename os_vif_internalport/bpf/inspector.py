# SPDX-License-Identifier: Apache-2.0
"""Notes at each port what the kernel sends no news of."""

from __future__ import annotations

import time

from os_vif_internalport.bpf import layout
from os_vif_internalport.bpf import libbpf
from os_vif_internalport.bpf import notices
from os_vif_internalport.bpf import ports as ports_

INTERVAL_S = 3
_FULL_FOR_S = 60


class Inspector:
    def __init__(self, ports: ports_.Ports) -> None:
        self._ports = ports
        #: Each port's count of refused connections, and until when that tells.
        self._refused = {
            port: (self._count(port.slot), 0.0) for port in ports.all()
        }

    def look(self) -> None:
        now, before, self._refused = time.monotonic(), self._refused, {}
        for port in self._ports.all():
            old_count, until = before.get(port, (0, 0.0))
            if (count := self._count(port.slot)) > old_count:
                until = now + _FULL_FOR_S
            self._refused[port] = (count, until)
            port.note(notices.Notice.TABLE_FULL, now < until)
            qvb = port.devices.qvb
            port.note(notices.Notice.TCX, bool(qvb and libbpf.tcx_ids(qvb)))

    def _count(self, slot: int) -> int:
        return self._ports.maps.drops(slot)[layout.Verdict.TABLE_FULL]
