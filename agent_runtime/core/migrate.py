"""Brings a database up to this release's schema."""

from importlib.resources import files

from sqlalchemy import Connection, inspect

from agent_runtime.core.errors import ConfigError
from migrations import HEAD


def revision(conn: Connection) -> str | None:
    if not inspect(conn).has_table("alembic_version"):
        return None
    return conn.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def upgrade(conn: Connection, to: str = HEAD) -> None:
    """Safe to race: of two processes that start together, one migrates and the other waits."""
    if revision(conn) == to:
        return  # Alembic stays out of memory on an ordinary start.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": conn})
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    conn.rollback()
    sqlite = conn.dialect.name == "sqlite"
    conn.exec_driver_sql("BEGIN IMMEDIATE" if sqlite else "DO GET_LOCK(DATABASE(), 300)")
    try:
        command.upgrade(config, to)
        conn.commit()
    except CommandError as error:
        raise ConfigError(
            f"A newer Simdeong wrote this database (schema {revision(conn)}). Upgrade Simdeong."
        ) from error
    finally:
        if not sqlite:
            conn.exec_driver_sql("DO RELEASE_LOCK(DATABASE())")
