"""The database: whether it answers, has this release's schema, and has stuck deliveries."""

from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from agent_runtime.cli.checks.findings import Finding, failed, from_error, ok, warning
from agent_runtime.cli.checks.projects import of_stranded
from agent_runtime.cli.tables import DECLARED
from agent_runtime.core import drift, migrate, mysql
from agent_runtime.core.config import Config
from agent_runtime.core.database import Database
from agent_runtime.core.errors import SimdeongError
from agent_runtime.deliveries import store as deliveries
from agent_runtime.execution import renaming
from migrations import HEAD

_RESTORE = "Restore the latest backup into an empty database: `simdeong restore FILE`."
_EMPTY = "It is empty. The first start sets it up."


async def check(config: Config) -> list[Finding]:
    if (file := sqlite_file(config)) and not file.exists():
        return [ok("database", _EMPTY)]
    try:
        db = Database(config.database)
        try:
            return await db.read(lambda conn: list(_examined(conn, config)))
        finally:
            await db.close()
    except SimdeongError as error:
        remedy = "Check `database_url` or SIMDEONG_DATABASE_URL, and that the server is running."
        return [from_error("database", error, remedy)]
    except DBAPIError as error:
        return [failed("database", f"It cannot be read: {error.orig}", _RESTORE)]


def sqlite_file(config: Config) -> Path | None:
    """The SQLite file's path, if any. Opening creates it, so read-only commands check it first."""
    try:
        url = make_url(config.database)
    except (ArgumentError, ValueError):
        return None
    return Path(url.database) if url.get_backend_name() == "sqlite" and url.database else None


def _examined(conn: Connection, config: Config) -> Iterator[Finding]:
    revision = migrate.revision(conn)
    if revision is None:
        yield ok("database", _EMPTY + _transport(conn))
    elif revision > HEAD:
        yield failed("database", f"A newer Simdeong wrote it ({revision}).", "Upgrade Simdeong.")
    elif revision < HEAD:
        remedy = f"The next start migrates it to {HEAD}. Keep a backup from before."
        yield warning("database", f"Its schema is {revision}.", remedy)
    elif differences := drift.differences(conn, DECLARED):
        message = f"Its schema differs from the models: {'; '.join(differences[:10])}."
        yield failed("database", message, f"Undo what was changed by hand. Or: {_RESTORE}")
    else:
        message = f"{conn.dialect.name}, schema {revision}, equal to the models."
        yield ok("database", message + _transport(conn))
        yield _deliveries(conn, config)
        yield from map(of_stranded, renaming.stranded(conn, config))


def _transport(conn: Connection) -> str:
    if conn.dialect.name == "sqlite":
        return ""
    return f" The connection uses {mysql.tls_version(conn) or 'no TLS'}."


def _deliveries(conn: Connection, config: Config) -> Finding:
    if not (stuck := deliveries.stuck(conn, list(config.projects))):
        return ok("deliveries", "None is stuck.")
    causes = sorted({f"{each.destination}: {each.error or 'no answer'}"[:200] for each in stuck})
    return failed(
        "deliveries",
        "\n".join([f"{len(stuck)} stuck.", *causes[:5]]),
        "Fix the cause at the destination. Those that can still succeed are tried again by "
        "themselves, and the rest are dropped after `retention.deliveries_days`.",
    )
