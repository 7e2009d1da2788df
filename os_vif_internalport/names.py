# SPDX-License-Identifier: Apache-2.0
"""The names of a hybrid port's devices."""

from __future__ import annotations

from typing import NamedTuple


class Port(NamedTuple):
    """A hybrid port's Linux bridge, and the two devices in it."""

    bridge: str
    tap: str
    qvb: str

    @classmethod
    def of_short_id(cls, short_id: str) -> Port:
        return cls(f'qbr{short_id}', f'tap{short_id}', f'qvb{short_id}')

    @property
    def short_id(self) -> str:
        return self.tap.removeprefix('tap')


def short_id(port_id: str) -> str:
    """Return as much of the id as its devices' names hold."""
    return port_id[:11]
