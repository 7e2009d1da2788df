# SPDX-License-Identifier: Apache-2.0
"""One rate limit, shared fairly. Those that have something take turns."""

from __future__ import annotations

import collections
from collections.abc import Hashable
from collections.abc import Iterator
from collections.abc import Sequence
from typing import Generic
from typing import NamedTuple
from typing import TypeVar

K = TypeVar('K', bound=Hashable)
T = TypeVar('T')


class Limits(NamedTuple):
    """The defaults are Neutron's, and the least that it allows."""

    per_second: int = 100
    burst: int = 25


class Shares(Generic[K, T]):
    def __init__(self, period_s: float) -> None:
        """It is meant to be released once in each period."""
        self.limits = Limits()
        self._period_s = period_s
        self._queues: collections.OrderedDict[K, collections.deque[T]]
        self._queues = collections.OrderedDict()
        self._tokens = 0.0
        self._released_s = float('-inf')

    def offer(self, owner: K, items: Sequence[T]) -> int:
        """Return for how many of them the owner's queue has no room."""
        rate, burst = self.limits
        room = burst + round(rate * self._period_s)
        room -= len(self._queues.get(owner, ()))
        if taken := items[: max(room, 0)]:
            self._queues.setdefault(owner, collections.deque()).extend(taken)
        return len(items) - len(taken)

    def release(self, now_s: float) -> Iterator[T]:
        rate, burst = self.limits
        earned = rate * min(now_s - self._released_s, 1)
        self._tokens = min(self._tokens, burst) + earned
        self._released_s = now_s
        while self._queues and self._tokens >= 1:
            self._tokens -= 1
            owner, queue = self._queues.popitem(last=False)
            item = queue.popleft()
            if queue:
                self._queues[owner] = queue
            yield item
