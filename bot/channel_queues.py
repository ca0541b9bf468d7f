"""Runs tasks in order within each channel or thread, and concurrently across them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

log = logging.getLogger(__name__)


class ChannelQueues:
    def __init__(self) -> None:
        self._last: dict[int, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, channel_id: int, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        task = asyncio.create_task(self._run(channel_id, self._last.get(channel_id), work))
        self._last[channel_id] = task
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(
        self,
        channel_id: int,
        before: asyncio.Task[None] | None,
        work: Callable[[], Awaitable[None]],
    ) -> None:
        try:
            if before:
                await before
            await work()
        except Exception:
            log.exception("Work for channel %s failed", channel_id)
        finally:
            if self._last[channel_id] is asyncio.current_task():
                del self._last[channel_id]
