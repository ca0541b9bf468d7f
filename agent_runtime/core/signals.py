"""Wakes waiters when a transaction that concerns them has committed."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection


def ring(conn: Connection, *topics: str) -> None:
    """Wakes the listeners of these topics once this transaction commits."""
    conn.info.setdefault("topics", set()).update(topics)


class Bell(asyncio.Event):
    async def rung(self, seconds: float | None = None) -> bool:
        """Waits for a ring since the last call. False if the time passed without one."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.wait()
        rang = self.is_set()
        self.clear()
        return rang


class Signals:
    def __init__(self) -> None:
        self._bells: dict[str, set[Bell]] = defaultdict(set)
        self.closed = False

    @contextmanager
    def listen(self, topic: str) -> Iterator[Bell]:
        """Listen before you look, and no change can slip between the look and the wait."""
        bell = Bell()
        self._bells[topic].add(bell)
        try:
            yield bell
        finally:
            self._bells[topic].discard(bell)
            if not self._bells[topic]:
                del self._bells[topic]

    def wake(self, topics: Iterable[str]) -> None:
        for topic in topics:
            for bell in self._bells.get(topic, ()):
                bell.set()

    def close(self) -> None:
        """Tells long polls and streams to end now, so that the runtime can stop."""
        self.closed = True
        self.wake(self._bells)
