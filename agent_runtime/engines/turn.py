"""The part of a turn in progress that is the same for every engine."""

import asyncio
import dataclasses
import posixpath
from collections.abc import Callable, Coroutine
from typing import Any

from agent_runtime.engines.excerpt import shorten
from agent_runtime.engines.protocol import (
    Activity,
    EngineError,
    EngineEvent,
    Permission,
    Reply,
    TurnHandler,
)
from agent_runtime.engines.turn_container import TurnContainer
from agent_runtime.policy.actions import Action, Command, Edit

UNREADABLE = Permission(False, "The request is too large, or cannot be read. Take smaller steps.")

_CAUSES = {
    401: ("engine_login", "The model's provider did not accept the key or login"),
    403: ("engine_login", "The model's provider refused access"),
    404: ("model_error", "The model's provider does not know this model or address"),
    429: ("rate_limited", "The model's rate or usage limit was reached; try again later"),
}


def model_error(status: int | None, detail: str) -> EngineError:
    """`status` is the provider's HTTP status, if there was one."""
    code, cause = _CAUSES.get(status or 0, ("model_error", "The model failed"))
    http = f" (HTTP {status})" if status else ""
    return EngineError(f"{cause}{http}: {shorten(detail, 1000)}", code=code)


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
        self._target = target
        self._tasks: set[asyncio.Task[None]] = set()

    def observe(self, event: EngineEvent) -> None:
        if isinstance(event, Activity):
            event = dataclasses.replace(event, text=shorten(event.text))
        try:
            self.handler.observe(event)
        except Exception as error:
            self.end(error)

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

    def _served(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.end(error)
