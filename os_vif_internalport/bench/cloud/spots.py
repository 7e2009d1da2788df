# SPDX-License-Identifier: Apache-2.0
"""Places a study's guests by server groups, since a tenant sees no hosts."""

from collections.abc import Iterable
from collections.abc import Sequence
import dataclasses

from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.measure import study


@dataclasses.dataclass(frozen=True)
class Spot:
    """Where one guest goes. Its host is one of the made-up ``hosts``."""

    pair: int
    host: str
    is_server: bool

    def __str__(self) -> str:
        return f'{"server" if self.is_server else "client"}-{self.pair}'


@dataclasses.dataclass(frozen=True)
class Group:
    spots: Sequence[Spot]

    @property
    def hosts(self) -> int:
        return len({spot.host for spot in self.spots})

    @property
    def policy(self) -> str:
        return 'anti-affinity' if self.hosts > 1 else 'affinity'

    def confirm(self, host_ids: Iterable[str]) -> None:
        if (found := len(set(host_ids))) != self.hosts:
            raise shell.Error(
                f'{", ".join(map(str, self.spots))} should be on {self.hosts} '
                f'host(s), but are on {found}: the cloud does not honour '
                'server groups'
            )


def hosts(zones: Iterable[str], count: int) -> dict[str, str]:
    """Make up so many for each zone, and for wherever Nova chooses."""
    return {
        f'{zone} host {number}'.strip(): zone
        for zone in ('', *zones)
        for number in range(1, count + 1)
    }


def groups(plan: study.Study) -> list[Group]:
    """A server is in one group, so a mixed layout holds only within pairs."""
    spots = [
        Spot(number, host, is_server)
        for number, each in enumerate(plan.placements, 1)
        for host, is_server in ((each.client, False), (each.server, True))
        if host
    ]
    if Group(spots).hosts in (1, len(spots)):
        return [Group(spots)]
    has_pairs = any(spot.is_server for spot in spots)
    found: dict[object, list[Spot]] = {}
    for spot in spots:
        found.setdefault(spot.pair if has_pairs else spot.host, []).append(
            spot
        )
    return list(map(Group, found.values()))
