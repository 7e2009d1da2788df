# SPDX-License-Identifier: Apache-2.0
"""Shaker's ``accommodation`` and ``progression``: who sits where, and when."""

from collections.abc import Mapping
from collections.abc import Sequence
from typing import Any

from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.scenario import document

_PLACE = ('deployment', 'accommodation')
_EXCLUSIVE = (
    ('pair', 'alone'),
    ('single_room', 'double_room', 'mixed_room'),
)


def placements(
    accommodation: Sequence[Any], bed: testbed.Abilities
) -> tuple[study.Placement, ...]:
    wishes: dict[str, Any] = {}
    for item in accommodation:
        wishes |= item if isinstance(item, dict) else {item: True}
    for choices in _EXCLUSIVE:
        if len(both := [name for name in choices if name in wishes]) > 1:
            raise _refusal(f'{" and ".join(both)} exclude each other')

    hosts = _hosts(wishes, bed)
    # The hosts in turn, ``density`` times over.
    turns = hosts * wishes.get('density', 1)
    if 'pair' not in wishes:
        if 'single_room' not in wishes:
            raise _refusal('without "pair", it needs "single_room"')
        return tuple(study.Placement(host, None) for host in turns)
    if 'double_room' in wishes:
        return tuple(map(study.Placement, turns, turns))
    if 'single_room' not in wishes or (
        len(turns) == 1 and 'best_effort' in wishes
    ):
        return tuple(map(study.Placement, turns, turns[1:] + turns[:1]))
    if len(turns) == 1:
        raise _refusal('a pair with single_room needs 2 compute nodes, not 1')
    return tuple(map(study.Placement, turns[::2], turns[1::2]))


def levels(progression: str | None, pairs: int) -> tuple[int, ...]:
    """Return how many pairs run at once, step by step."""
    if progression in ('linear', 'arithmetic'):
        return tuple(range(1, pairs + 1))
    if progression in ('quadratic', 'geometric'):
        return tuple(pairs >> n for n in reversed(range(pairs.bit_length())))
    return (pairs,)


def _hosts(wishes: Mapping[str, Any], bed: testbed.Abilities) -> list[str]:
    hosts = list(bed.zones)
    zones = [_in_zone(zone, bed) for zone in wishes.get('zones', ())]
    if 'cross_az' in wishes:
        if len(zones) != 2:
            raise _refusal('cross_az needs two zones')
        hosts = [host for two in zip(*zones, strict=False) for host in two]
    elif zones:
        hosts = [host for host in hosts if any(host in z for z in zones)]
    else:
        hosts = [host for host in hosts if not bed.zones[host]] or hosts
    count = wishes.get('compute_nodes', len(hosts))
    if not hosts or (count > len(hosts) and 'best_effort' not in wishes):
        raise _refusal(
            f'compute_nodes is {count}, but {bed.name} has {len(hosts)}: '
            'ask for fewer, or add best_effort'
        )
    return hosts[:count]


def _in_zone(zone: str, bed: testbed.Abilities) -> list[str]:
    """Return the hosts of ``ZONE``, or the one of ``ZONE:HOST``."""
    names = {host: (own, f'{own}:{host}') for host, own in bed.zones.items()}
    if hosts := [host for host in names if zone in names[host]]:
        return hosts
    hint = document.suggest(zone, {n for two in names.values() for n in two})
    raise _refusal(f'{bed.name} has no zone {zone!r}: {hint}')


def _refusal(cause: str) -> document.Refusal:
    return document.Refusal(_PLACE, cause)
