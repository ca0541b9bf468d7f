"""Tracks the warm-ups in progress: limits how many start, and keeps each apart from runs.

`workflows/warming.py` says what a warm-up does.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import structlog

from agent_runtime.core.errors import SimdeongError

log = structlog.get_logger()

AT_ONCE = 2
SECONDS_PER_PERSON = 2
SECONDS_AFTER_FAILURE = 60


class WarmUps:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._holding: dict[str, asyncio.Event] = {}
        self._barred: dict[str, float] = {}
        """Until when a person, or a conversation, gets no warm-up. Their ids cannot collide."""

    def start(
        self, conversation_id: str, person_id: str, work: Callable[[], Awaitable[None]]
    ) -> bool:
        """Runs `work` in the background, unless it is throttled. True if one is now in progress."""
        if conversation_id in self._tasks:
            return True
        now = self._clock()
        self._barred = {key: until for key, until in self._barred.items() if until > now}
        if len(self._tasks) >= AT_ONCE or self._barred.keys() & {conversation_id, person_id}:
            return False
        self._barred[person_id] = now + SECONDS_PER_PERSON
        task = self._tasks[conversation_id] = asyncio.create_task(self._try(conversation_id, work))
        task.add_done_callback(lambda _: self._tasks.pop(conversation_id))
        return True

    @contextmanager
    def holding(self, conversation_id: str) -> Iterator[None]:
        """Reserves the conversation's checkout and engine home. No job may have them already."""
        self._holding[conversation_id] = asyncio.Event()
        try:
            yield
        finally:
            self._holding.pop(conversation_id).set()

    def holds(self, conversation_id: str) -> bool:
        return conversation_id in self._holding

    async def released(self, conversation_id: str) -> None:
        if holding := self._holding.get(conversation_id):
            await holding.wait()

    async def cancel(self) -> None:
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _try(self, conversation_id: str, work: Callable[[], Awaitable[None]]) -> None:
        """Nobody is told of a failure: a run meets the same fault, and reports it."""
        try:
            await work()
        except Exception as error:
            self._barred[conversation_id] = self._clock() + SECONDS_AFTER_FAILURE
            about = {"conversation_id": conversation_id, "cause": str(error)}
            log.warning(
                "no warm-up", **about, exc_info=not isinstance(error, SimdeongError | OSError)
            )
