"""Wakes waiters when a transaction that concerns them has committed."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection


def notify(conn: Connection, *topics: str) -> None:
    """Wakes the listeners of these topics once this transaction commits."""
    conn.info.setdefault("topics", set()).update(topics)


class Listener(asyncio.Event):
    async def notified(self, seconds: float | None = None) -> bool:
        """Waits for a notification since the last call. Returns False on a timeout."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.wait()
        woken = self.is_set()
        self.clear()
        return woken


class Signals:
    def __init__(self) -> None:
        self._listeners: dict[str, set[Listener]] = defaultdict(set)
        self.closed = False

    @contextmanager
    def listen(self, topic: str) -> Iterator[Listener]:
        """Start listening before reading the state, so that no change in between is missed."""
        listener = Listener()
        self._listeners[topic].add(listener)
        try:
            yield listener
        finally:
            self._listeners[topic].discard(listener)
            if not self._listeners[topic]:
                del self._listeners[topic]

    def wake(self, topics: Iterable[str]) -> None:
        for topic in topics:
            for listener in self._listeners.get(topic, ()):
                listener.set()

    def close(self) -> None:
        """Tells long polls and streams to end now, so that the runtime can stop."""
        self.closed = True
        self.wake(self._listeners)
