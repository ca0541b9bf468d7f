"""One way to read and write, for SQLite and MySQL alike."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import InterfaceError, OperationalError

from agent_runtime.core.drivers import driver_for
from agent_runtime.core.errors import Unavailable
from agent_runtime.core.events import Reaction
from agent_runtime.core.sentences import say
from agent_runtime.core.signals import Signals

P = ParamSpec("P")
T = TypeVar("T")

_BATCH = 64


@dataclass
class _Write:
    work: Callable[[Connection], Any]
    done: asyncio.Event = field(default_factory=asyncio.Event)
    value: Any = None
    error: Exception | None = None

    def attempt(self, conn: Connection, *, shared: bool) -> None:
        """In a `shared` commit, a failure undoes this write alone."""
        if shared:
            conn.exec_driver_sql("SAVEPOINT one")
        try:
            self.value = self.work(conn)
        except (OperationalError, InterfaceError):
            raise
        except Exception as error:
            self.error = error
            if shared:
                conn.exec_driver_sql("ROLLBACK TO SAVEPOINT one")

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


@dataclass(eq=False)
class CommitHook(Generic[T]):
    topic: str
    work: Callable[[Connection], T]
    outcomes: asyncio.Queue[_Write] = field(default_factory=asyncio.Queue)

    async def next(self) -> T:
        """Waits for the next commit that ran the hook, and returns the hook's result."""
        result: T = (await self.outcomes.get()).result()
        return result


class Database:
    """Write transactions run one at a time, on MySQL too.

    So a store function needs no locking of its own, and event ids commit in order: a cursor
    never skips one. Writes that wait together share a commit, each under its own savepoint.
    """

    def __init__(self, url: str) -> None:
        self.signals = Signals()
        self.reactions: list[Reaction] = []
        self._driver = driver_for(url)
        self._waiting: list[_Write] = []
        self._hooks: list[CommitHook[Any]] = []
        self._writer: asyncio.Task[None] | None = None

    async def transact(
        self, work: Callable[Concatenate[Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Returns once the work is on disk. If the caller is cancelled, it still commits."""
        write = _Write(lambda conn: work(conn, *args, **kwargs))
        self._waiting.append(write)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain())
        await write.done.wait()
        result: T = write.result()
        return result

    @contextmanager
    def before_commit(self, topic: str, work: Callable[[Connection], T]) -> Iterator[CommitHook[T]]:
        """Runs `work` at the end of each transaction that notifies `topic`, saving a commit."""
        self._hooks.append(hook := CommitHook(topic, work))
        try:
            yield hook
        finally:
            self._hooks.remove(hook)

    async def read(
        self, work: Callable[Concatenate[Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self.connected(lambda conn: work(conn, *args, **kwargs), writing=False)

    async def connected(self, work: Callable[[Connection], T], *, writing: bool = True) -> T:
        """A bare connection, for work that commits by itself, as migrations do."""
        try:
            return await self._driver.run(work, writing=writing)
        except (OperationalError, InterfaceError) as error:
            raise Unavailable(
                say("run_error.database", cause=str(error.orig)), code="database"
            ) from error

    async def until(
        self, topic: str, query: Callable[[Connection], T | None], seconds: float | None = None
    ) -> T | None:
        """Calls `query` after each notification until it returns a value. None on a timeout."""
        clock = asyncio.get_running_loop().time
        deadline = None if seconds is None else clock() + seconds
        with self.signals.listen(topic) as listener:
            while (found := await self.read(query)) is None:
                if deadline is not None and (clock() >= deadline or self.signals.closed):
                    break
                await listener.notified(deadline and deadline - clock())
            return found

    async def close(self) -> None:
        if self._writer:
            await self._writer
        await self._driver.close()

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_BATCH], self._waiting[_BATCH:]
            hooks = [(hook, _Write(hook.work)) for hook in self._hooks]
            topics: set[str] = set()
            try:
                await self.connected(partial(self._commit, batch, hooks, topics))
            except Exception as error:
                for write in (*batch, *(write for _, write in hooks)):
                    write.error = error
            # Also after an error: the commit may have succeeded with its acknowledgement lost.
            self.signals.wake(topics)
            for hook, write in hooks:
                if hook.topic in topics:
                    hook.outcomes.put_nowait(write)
            for write in batch:
                write.done.set()

    def _commit(
        self,
        batch: list[_Write],
        hooks: list[tuple[CommitHook[Any], _Write]],
        topics: set[str],
        conn: Connection,
    ) -> None:
        conn.info.update(topics=topics, reactions=self.reactions)
        self._driver.lock(conn)
        for write in batch:
            write.attempt(conn, shared=len(batch) > 1)
        if len(batch) == 1 and batch[0].error:
            topics.clear()
            return
        left = dict(hooks)  # A hook may notify the topic of one that stands before it.
        while due := next((hook for hook in left if hook.topic in topics), None):
            left.pop(due).attempt(conn, shared=True)
        conn.commit()
