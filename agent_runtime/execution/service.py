"""Starts and stops a runtime."""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial

import structlog
import tenacity

from agent_runtime.core import migrate
from agent_runtime.core.errors import Conflict, Invalid, Unauthenticated, Unavailable
from agent_runtime.core.storage import Storage, remove_tree, write_atomically
from agent_runtime.execution.deadlines import keep_deadlines
from agent_runtime.execution.dispatch import Dispatcher
from agent_runtime.execution.feature import Feature
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy.scopes import scope_for
from agent_runtime.tokens import store as tokens

log = structlog.get_logger()


@asynccontextmanager
async def running(runtime: Runtime, features: Sequence[Feature]) -> AsyncIterator[None]:
    for name, project in runtime.config.projects.items():
        for worker in project.workers:
            try:
                scope_for(project, worker)
            except Invalid as fault:
                log.error("worker cannot run", project=name, worker=worker, cause=str(fault))
    async with AsyncExitStack() as stack:
        stack.enter_context(locked(runtime.storage))
        stack.push_async_callback(runtime.db.close)
        runtime.sandbox.take_over(runtime.storage.lock)
        remove_tree(runtime.storage.scratch)
        runtime.storage.create()
        await runtime.sandbox.check()
        await runtime.db.connected(migrate.upgrade)
        await _ensure_bot_token(runtime)

        dispatcher = Dispatcher(runtime, features)
        stack.push_async_callback(runtime.engines.close)
        stack.push_async_callback(runtime.spares.close)
        for name, project in runtime.config.projects.items():
            if project.workers:
                runtime.prepare_spare_checkout(name)
        loops = [keep_deadlines, *(loop for each in features for loop in each.loops)]
        tasks = [asyncio.create_task(_restart_on_error(partial(loop, runtime))) for loop in loops]
        tasks.append(asyncio.create_task(_restart_on_error(dispatcher.serve)))
        try:
            yield
        finally:
            await dispatcher.drain(0)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


@contextmanager
def locked(storage: Storage) -> Iterator[None]:
    """Locks the data directory against a second runtime. The kernel frees the lock on a crash."""
    storage.create()
    with storage.lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            folder = storage.root.parent
            raise Conflict(f"A runtime is already running on {folder}. Stop it first.") from None
        yield


async def _ensure_bot_token(runtime: Runtime) -> None:
    """Writes a token for the bot into the data directory, unless a valid one is there."""
    path = runtime.storage.bot_token
    with suppress(FileNotFoundError, Unauthenticated):
        await runtime.db.read(tokens.authenticate, path.read_text().strip())
        return
    issued = await runtime.db.transact(tokens.issue, runtime.config, "discord-bot", (), bot=True)
    write_atomically(path, issued.secret.encode())


@tenacity.retry(wait=tenacity.wait_fixed(1))
async def _restart_on_error(loop: Callable[[], Awaitable[None]]) -> None:
    try:
        await loop()
    except Unavailable as error:
        log.warning("background work waits", cause=str(error))
        raise
    except Exception:
        log.exception("background work failed")
        raise
