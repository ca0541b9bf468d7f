"""Starts, reloads and stops a runtime."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Self

import structlog

from agent_runtime.core import migrate
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Invalid, Unauthenticated, Unavailable
from agent_runtime.core.sentences import say
from agent_runtime.core.storage import locked, write_atomically
from agent_runtime.core.supervising import restart_on_error
from agent_runtime.execution import reloading, renaming
from agent_runtime.execution.deadlines import keep_deadlines
from agent_runtime.execution.dispatch import Dispatcher
from agent_runtime.execution.feature import Feature
from agent_runtime.execution.reloading import Reloaded
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs.run import LAND, Run
from agent_runtime.tokens import store as tokens

log = structlog.get_logger()


class Service:
    """The dispatcher and the background loops of a runtime that has started."""

    def __init__(self, runtime: Runtime, features: Sequence[Feature]) -> None:
        self._runtime = runtime
        self._dispatcher = Dispatcher(runtime, features)
        self._loops = [keep_deadlines, *(loop for each in features for loop in each.loops)]
        self._looping: list[asyncio.Task[None]] = []
        self._reloading = asyncio.Lock()

    @asynccontextmanager
    async def started(self) -> AsyncIterator[Self]:
        await self._begin()
        serving = asyncio.create_task(restart_on_error(self._dispatcher.serve))
        try:
            yield self
        finally:
            await self.drain(0)
            await _cancel([serving, *self._looping])

    async def drain(self, seconds: float) -> None:
        await self._dispatcher.drain(seconds)

    async def reload(self) -> Reloaded:
        """Puts the edited config in force. A caller that leaves does not stop it halfway."""
        return await asyncio.shield(self._reload())

    async def _reload(self) -> Reloaded:
        runtime = self._runtime
        async with self._reloading:
            if runtime.stopping:
                raise Unavailable(say("refusal.stopping"), code="stopping")
            try:
                config, done = await asyncio.to_thread(reloading.read_again, runtime.config)
            except Invalid as error:
                log.error("config refused", cause=str(error))
                raise Invalid(runtime.masked(error.message), code=error.code) from None
            await self._switch_to(config)
            log.info("config reloaded", changed=done.changed, needs_restart=done.needs_restart)
            stranded = await runtime.db.read(renaming.stranded, runtime.config)
            return done.model_copy(update={"stranded": tuple(stranded)})

    async def _switch_to(self, config: Config) -> None:
        runtime, old, new = self._runtime, self._runtime.config.projects, config.projects
        changed = {name for name in old | new if old.get(name) != new.get(name)}

        def must_pause(run: Run) -> bool:
            # A landing starts over, so that it is judged by the new rules alone.
            return run.project not in new or run.step == LAND

        async with self._dispatcher.holding(changed, must_pause):
            await _cancel(self._looping)
            await runtime.host.spares.close()
            runtime.adopt(config)
            await runtime.warm_ups.cancel()
            await runtime.machines.stop_engines()
            await self._begin()

    async def _begin(self) -> None:
        """Starts the work that follows from the config. Each loop reads it anew."""
        runtime = self._runtime
        try:
            await renaming.carry_over(runtime)
        finally:
            self._looping = [
                asyncio.create_task(restart_on_error(partial(loop, runtime)))
                for loop in self._loops
            ]
        for each in await runtime.db.read(renaming.stranded, runtime.config):
            log.warning("work without a project; see `simdeong doctor`", **dict(each))
        for name, project in runtime.config.projects.items():
            if project.workers and runtime.config.works_locally:
                runtime.host.prepare_spare_checkout(name)


@asynccontextmanager
async def running(runtime: Runtime, features: Sequence[Feature]) -> AsyncIterator[Service]:
    for fault in reloading.worker_faults(runtime.config):
        log.error("worker cannot run", cause=fault)
    async with AsyncExitStack() as stack:
        stack.enter_context(locked(runtime.storage))
        stack.push_async_callback(runtime.db.close)
        runtime.host.take_over()
        if runtime.config.works_locally:
            await runtime.host.sandbox.check()
        await runtime.db.connected(migrate.upgrade)
        await _ensure_bot_token(runtime)
        stack.push_async_callback(runtime.host.close)
        await stack.enter_async_context(runtime.machines.running(runtime.db))
        stack.push_async_callback(runtime.warm_ups.cancel)
        yield await stack.enter_async_context(Service(runtime, features).started())


async def _cancel(tasks: Sequence[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def _ensure_bot_token(runtime: Runtime) -> None:
    """Writes a token for the bot into the data directory, unless a valid one is there."""
    path = runtime.storage.bot_token
    with suppress(FileNotFoundError, Unauthenticated):
        await runtime.db.read(tokens.authenticate, path.read_text().strip())
        return
    issued = await runtime.db.transact(tokens.issue, runtime.config, "discord-bot", (), bot=True)
    write_atomically(path, issued.secret.encode())
