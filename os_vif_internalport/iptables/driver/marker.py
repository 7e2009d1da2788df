# SPDX-License-Identifier: Apache-2.0
"""A chain that no packet meets, whose one comment tells its table's state.

Other programs read it: "internalport: indexed", or "internalport: flat: " and
the reason.
"""

from __future__ import annotations

from collections.abc import Sequence
import re
from typing import Any

from os_vif_internalport.iptables.driver import table

_CHAIN = 'x-state'
# iptables allows 255 characters.
_MAX_LENGTH = 200


def add(manager: Any, flat_because: str) -> None:
    for tables in (manager.ipv4, manager.ipv6):
        for name in table.GROWING.keys() & tables.keys():
            tables[name].add_chain(_CHAIN)
            tables[name].add_rule(_CHAIN, _rule(flat_because))


def rewritten(
    lines: Sequence[str], wrap_name: str, flat_because: str | None
) -> list[str]:
    start = f'-A {wrap_name}-{_CHAIN} '
    rule = start + _rule(flat_because)
    return [rule if line.startswith(start) else line for line in lines]


def _rule(flat_because: str | None) -> str:
    state = 'internalport: indexed'
    if flat_because:
        reason = re.sub(r'[^\w+:,.-]+', ' ', flat_because, flags=re.A)
        state = f'internalport: flat: {reason}'
    return f'-m comment --comment "{state[:_MAX_LENGTH]}"'
