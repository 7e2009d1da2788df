# SPDX-License-Identifier: Apache-2.0
"""Retires the guards that an early release gave to single ports.

Each is a rule in iptables, and a note ``internalport-guard-<port id>``. The
host's guard takes the place of those rules, in one transaction.
"""

import contextlib
from typing import Any

from os_vif_internalport.host import host as host_
from os_vif_internalport.host import ovsdb


def retire(host: host_.Host) -> None:
    def noted(api: ovsdb.Api) -> list[str]:
        keys = api.root.external_ids
        return [key for key in keys if key.startswith('internalport-guard-')]

    def forget(api: ovsdb.Api, txn: Any) -> None:
        for key in noted(api):
            api.root.delkey('external_ids', key)

    if host.ovsdb.read(noted):
        # Otherwise the notes stay, for someone who can see the firewall.
        with contextlib.suppress(OSError):
            host.firewall.guard()
            host.ovsdb.tidy(forget)
