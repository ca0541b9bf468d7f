"""Runs synchronous SQLAlchemy functions off the event loop, on SQLite or on MySQL."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sqlalchemy import URL, Connection, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from agent_runtime.core.errors import ConfigError

T = TypeVar("T")


class Driver(Protocol):
    async def run(self, work: Callable[[Connection], T], *, writing: bool) -> T:
        """What `work` leaves uncommitted is rolled back."""

    def lock(self, conn: Connection) -> None:
        """Begins a transaction that excludes every other writer, in any process."""

    async def close(self) -> None: ...


class Sqlite:
    def __init__(self, url: URL) -> None:
        Path(url.database or "").parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The sqlite3 module's own transaction handling is off: it would break savepoints.
        arguments = {"isolation_level": None, "timeout": 30}
        self._engine = create_engine(url, connect_args=arguments, hide_parameters=True)
        self._of_thread: dict[int, Connection] = {}
        event.listen(self._engine, "connect", self._configure)
        self._writer = ThreadPoolExecutor(1, "db-writer")
        self._readers = ThreadPoolExecutor(3, "db-reader")

    @staticmethod
    def _configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")
        # Otherwise the savepoints of a shared commit spill to a file. No crash needs them.
        connection.execute("PRAGMA temp_store=MEMORY")

    async def run(self, work: Callable[[Connection], T], *, writing: bool) -> T:
        def connected() -> T:
            conn = self._connection()
            try:
                if not writing:
                    conn.exec_driver_sql("BEGIN")
                return work(conn)
            finally:
                conn.rollback()

        threads = self._writer if writing else self._readers
        return await asyncio.get_running_loop().run_in_executor(threads, connected)

    def lock(self, conn: Connection) -> None:
        conn.exec_driver_sql("BEGIN IMMEDIATE")

    async def close(self) -> None:
        await asyncio.to_thread(self._writer.shutdown)
        await asyncio.to_thread(self._readers.shutdown)
        while self._of_thread:
            self._of_thread.popitem()[1].close()
        self._engine.dispose()

    def _connection(self) -> Connection:
        """One connection per thread, so the writer's page cache lasts from commit to commit."""
        if (thread := threading.get_ident()) not in self._of_thread:
            self._of_thread[thread] = self._engine.connect()
        return self._of_thread[thread]


def driver_for(address: str) -> Driver:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() == "sqlite" and url.database:
        return Sqlite(url.set(drivername="sqlite"))
    if url.get_backend_name() in ("mysql", "mariadb"):
        from agent_runtime.core.mysql import Mysql

        return Mysql(address)
    raise ConfigError(
        "database_url must be mysql+aiomysql://USER:PASSWORD@HOST/NAME or sqlite:///PATH."
    )
