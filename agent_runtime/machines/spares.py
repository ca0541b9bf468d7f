"""Prepares a project's next conversation before anyone starts it.

A spare is an unused conversation id, with a checkout and an engine made for that id. The
conversation that gets the id gets them too, so they are never shared between conversations.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

import structlog

from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.schema import new_id

log = structlog.get_logger()

# Work that people are waiting for, such as posting the answer, goes first.
_PAUSE_SECONDS = 0.5


@dataclass(frozen=True)
class SpareKey:
    project: str
    mode: str
    worker: str | None


class Spares:
    """Keeps one spare per project, with the mode and worker of its last new conversation."""

    def __init__(self) -> None:
        self._ready: dict[str, tuple[SpareKey, str]] = {}
        self._preparing: dict[str, asyncio.Task[None]] = {}
        self._former: list[str] = []

    def id_for(self, key: SpareKey) -> str:
        """The id for a new conversation: a spare's, if one fits."""
        spare_key, conversation_id = self._ready.get(key.project, (None, ""))
        if spare_key != key:
            return new_id("cnv")
        del self._ready[key.project]
        self._former.append(conversation_id)
        return conversation_id

    def take_former(self) -> list[str]:
        """The ids that ceased to be spares since the last call. Not each became a conversation.

        Its request may have been refused, or its engine may have failed to start.
        """
        former, self._former = self._former, []
        return former

    def refill(self, key: SpareKey, build: Callable[[str], Awaitable[None]]) -> None:
        """Calls `build` in the background, to make the checkout and the engine for a spare id."""

        async def prepare() -> None:
            _, conversation_id = self._ready.pop(key.project, (None, new_id("cnv")))
            try:
                await build(conversation_id)
            except BaseException:
                self._former.append(conversation_id)
                raise
            self._ready[key.project] = key, conversation_id
            log.info("spare ready", project=key.project)

        self.later(f"engine:{key.project}", prepare)

    def later(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs optional work in the background, unless work of this name is already running."""

        async def attempt() -> None:
            try:
                await asyncio.sleep(_PAUSE_SECONDS)
                await work()
            except (SimdeongError, OSError) as error:
                log.warning("no spare", spare=name, cause=str(error))

        if name not in self._preparing:
            task = self._preparing[name] = asyncio.create_task(attempt())
            task.add_done_callback(lambda _: self._preparing.pop(name))

    async def close(self) -> None:
        for task in (tasks := list(self._preparing.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
