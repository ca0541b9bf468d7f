"""The part of a turn in progress that is the same for every engine."""

import asyncio
import contextlib
import dataclasses
import posixpath
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

from agent_runtime.core.sentences import Sentence, say
from agent_runtime.engines.excerpt import shorten
from agent_runtime.engines.protocol import (
    Activity,
    Alive,
    ContextOverflow,
    EngineError,
    EngineEvent,
    LimitReached,
    Permission,
    Reply,
    TurnHandler,
)
from agent_runtime.engines.turn_container import TurnContainer
from agent_runtime.policy.actions import Action, Command, Edit

UNREADABLE = Permission(False, "The request is too large, or cannot be read. Take smaller steps.")

_CAUSES = {401: "login", 403: "forbidden", 404: "unknown"}
_HEARTBEAT_SECONDS = 1
_FIRST_PAUSE_SECONDS = 2
_RETRY_SECONDS = 60


def model_error(status: int | None, detail: str) -> EngineError:
    """`status` is the provider's HTTP status, if there was one."""
    if status == 429:
        return limit_error(detail)
    cause, http = _CAUSES.get(status or 0, "failed"), f" (HTTP {status})" if status else ""
    return EngineError(
        say(f"engine_error.model.{cause}", http=http, output=shorten(detail, 1000)),
        code="engine_login" if status in (401, 403) else "model_error",
    )


def limit_error(detail: str, resets_at: float | None = None) -> LimitReached:
    """`resets_at` is a Unix time. One that has passed says nothing about this limit."""
    output = shorten(detail, 1000)
    if not (resets_at and time.time() < resets_at < time.time() + 400 * 86_400):
        return LimitReached(say("engine_error.limit", output=output))
    when = datetime.fromtimestamp(resets_at, UTC)
    until = say("engine_error.limit.until", time=f"{when:%Y-%m-%d %H:%M}", output=output)
    return LimitReached(until, when)


def overflow_error() -> ContextOverflow:
    return ContextOverflow(say("engine_error.context_overflow"))


def refusal(permission: Permission) -> str:
    return f"Simdeong refused this, so it was not done. {permission.reason}".strip()


class Turn:
    """An error in the handler ends the turn, so that it can never count as permission."""

    def __init__(
        self,
        handler: TurnHandler,
        target: Callable[[str], str],
        container: TurnContainer | None = None,
    ) -> None:
        """`target` maps a path as the engine sees it to the view's path."""
        self.handler = handler
        self.outcome: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self.ran_commands = False
        self._container = container
        self._silent_work: set[str] = set()
        self._heartbeat: asyncio.Task[None] | None = None
        self._failing_since: float | None = None
        self._target = target
        self._tasks: set[asyncio.Task[None]] = set()

    def observe(self, event: EngineEvent) -> None:
        if isinstance(event, Activity):
            event = dataclasses.replace(event, text=shorten(event.text))
        try:
            self.handler.observe(event)
        except Exception as error:
            self.end(error)

    def begin_silent_work(self, key: str) -> None:
        """Until it ends, an engine that answers `ping` counts as alive, however little it says."""
        self._silent_work.add(key)
        self._heartbeat = self._heartbeat or self.serve(self._beat())

    def end_silent_work(self, key: str) -> None:
        self._silent_work.discard(key)

    async def ping(self) -> None:
        """Returns once the engine's process has answered."""
        raise NotImplementedError

    async def ask_model_again(self) -> None:
        """Makes the engine go on from a request that the provider turned away."""
        raise NotImplementedError

    def retrying(self, status: int | None, how: Sentence | str) -> None:
        """Reports a wait. `status` is the provider's HTTP status, if there was one."""
        self._failing_since = self._failing_since or time.monotonic()
        http = f" (HTTP {status})" if status else ""
        self.observe(Activity.of("wait", say("progress.provider", http=http, how=how)))

    def model_answered(self) -> None:
        self._failing_since = None

    def retry_or_end(self, status: int | None, error: EngineError) -> None:
        """For a busy provider. The engines give up on some of those within three seconds."""
        failing = time.monotonic() - (self._failing_since or time.monotonic())
        if failing >= _RETRY_SECONDS:
            self.end(error)
            return
        pause = max(_FIRST_PAUSE_SECONDS, failing)  # So each pause doubles the time waited.
        self.retrying(status, say("progress.next_try", seconds=pause))
        self.serve(self._retry(pause))

    def path(self, path: str) -> str:
        return self._target(posixpath.normpath(path))

    async def permit(self, action: Action) -> Permission:
        match action:
            case Command(text, cwd):
                action = Command(text, self.path(cwd))
                self.ran_commands = True
            case Edit(paths):
                action = Edit(tuple(map(self.path, paths)))
        permission = await self.handler.permit(action)
        if permission.granted and isinstance(action, Command) and self._container:
            await self._container.ready()
        return permission

    def serve(self, answering: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Answers an engine's request in a task, so that its other messages are still read."""
        task = asyncio.create_task(answering)
        self._tasks.add(task)
        task.add_done_callback(self._served)
        return task

    def end(self, outcome: Reply | BaseException) -> None:
        if self.outcome.done():
            return
        if isinstance(outcome, Reply):
            self.outcome.set_result(outcome)
        else:
            self.outcome.set_exception(outcome)

    async def close(self) -> None:
        """Cancels the handler calls that are still pending, and closes the container."""
        if not self.outcome.cancel():
            self.outcome.exception()  # Retrieve it, or asyncio would log it as never retrieved.
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._container:
            await self._container.close()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            if self._silent_work:
                with contextlib.suppress(EngineError):  # A silent engine is for the watchdog.
                    await self.ping()
                    self.observe(Alive())

    async def _retry(self, pause: float) -> None:
        self.begin_silent_work("retry")
        await asyncio.sleep(pause)
        self.end_silent_work("retry")
        await self.ask_model_again()

    def _served(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.end(error)
