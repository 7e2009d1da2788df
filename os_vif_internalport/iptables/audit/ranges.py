# SPDX-License-Identifier: Apache-2.0
"""Sets of whole numbers, such as addresses and ports, as sorted spans."""

from __future__ import annotations

from collections.abc import Iterable

#: Each span has its first and its last number. None overlaps another.
Ranges = tuple[tuple[int, int], ...]

EVERYTHING: Ranges = ((0, 2**128 - 1),)


def of(*numbers: int) -> Ranges:
    return merged((number, number) for number in numbers)


def merged(spans: Iterable[tuple[int, int]]) -> Ranges:
    found: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if found and first <= found[-1][1] + 1:
            found[-1] = (found[-1][0], max(last, found[-1][1]))
        else:
            found.append((first, last))
    return tuple(found)


def opposite(ranges: Ranges) -> Ranges:
    starts = [0, *(last + 1 for _, last in ranges)]
    ends = [*(first - 1 for first, _ in ranges), EVERYTHING[0][1]]
    return tuple(span for span in zip(starts, ends) if span[0] <= span[1])


def is_negation(ranges: Ranges) -> bool:
    """Nothing else reaches the greatest number there is."""
    return ranges[-1][1] == EVERYTHING[0][1] and ranges != EVERYTHING


def common(one: Ranges, other: Ranges) -> Ranges:
    found = []
    here = there = 0
    while here < len(one) and there < len(other):
        first = max(one[here][0], other[there][0])
        last = min(one[here][1], other[there][1])
        if first <= last:
            found.append((first, last))
        if one[here][1] < other[there][1]:
            here += 1
        else:
            there += 1
    return tuple(found)


def holds(ranges: Ranges, number: int) -> bool:
    for first, last in ranges:
        if number <= last:
            return first <= number
    return False
