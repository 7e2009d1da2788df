# SPDX-License-Identifier: Apache-2.0
"""Addresses that a tenant might choose, to slow its neighbours down.

Each takes a source of chance and another port's packed address.
"""

_COUNT = 5


def _flipped(address, mask):
    number = int.from_bytes(address, 'big') ^ mask
    return (number % 256 ** len(address)).to_bytes(len(address), 'big')


def nested(chance, victim):
    """Each leaves the victim's path at another bit."""
    bits = chance.sample(range(8 * len(victim)), _COUNT)
    return [_flipped(victim, 1 << bit) for bit in bits]


def stepped(chance, victim):
    """The same, in even steps."""
    start, step = chance.randrange(8 * len(victim)), chance.randint(1, 4)
    bits = (start + step * each for each in range(_COUNT))
    return [_flipped(victim, 1 << bit % (8 * len(victim))) for bit in bits]


def copied(chance, victim):
    return [victim, *nested(chance, victim)]


def adjacent(chance, victim):
    return [_flipped(victim, chance.randrange(256)) for _ in range(_COUNT)]


def scattered(chance, victim):
    return [chance.randbytes(len(victim)) for _ in range(_COUNT)]


def extreme(chance, victim):
    zero = bytes(len(victim))
    top = 1 << 8 * len(victim) - 1
    return [_flipped(zero, mask) for mask in (0, -1, top, top - 1)]


KINDS = (nested, stepped, copied, adjacent, scattered, extreme)
