"""How much of the runtime one caller may use. The counts live in memory."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agent_runtime.core.config import Limits
from agent_runtime.core.errors import TooMany
from agent_runtime.core.sentences import say


class Throttle:
    def __init__(
        self, limits: Callable[[], Limits], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._limits, self._clock = limits, clock
        self._buckets: dict[str, tuple[float, float]] = {}
        """By caller: how many requests were left, and when."""
        self._waiting: Counter[str] = Counter()

    def count(self, caller: str) -> None:
        """Counts a request in a token bucket that holds a minute's requests and refills evenly."""
        most, now = self._limits().requests_per_minute, self._clock()
        left, then = self._buckets.get(caller, (most, now))
        left = min(most, left + (now - then) * most / 60)
        if left < 1:
            seconds = math.ceil((1 - left) * 60 / most)
            raise TooMany(
                say("refusal.rate_limited", most=most, seconds=seconds),
                code="rate_limited",
                retry_after=seconds,
            )
        self._buckets[caller] = (left - 1, now)

    @contextmanager
    def waiting(self, caller: str) -> Iterator[None]:
        if (held := self._waiting[caller]) >= self._limits().open_waits:
            raise TooMany(
                f"You already hold {held} streams and long polls open. Close one first.",
                code="too_many_waits",
                retry_after=1,
            )
        self._waiting[caller] += 1
        try:
            yield
        finally:
            self._waiting[caller] -= 1
