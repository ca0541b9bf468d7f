"""What the commands share. Each imports its dependencies when it runs, for a quick start."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar
from urllib.parse import quote

import typer

if TYPE_CHECKING:
    from agent_runtime.core.config import Config
    from agent_runtime.core.database import Database

T = TypeVar("T")

ConfigPath = Annotated[
    Path | None,
    typer.Option("--config", help="Default: $SIMDEONG_CONFIG, or ./simdeong.toml.", metavar="FILE"),
]
Url = Annotated[
    str | None,
    typer.Option(envvar="SIMDEONG_URL", help="The runtime. Default: the config's `listen`."),
]


def path_segment(text: str) -> str:
    """Dots are escaped too, or the HTTP client would resolve `..`."""
    return quote(text, safe="").replace(".", "%2E")


def with_database(config: "Config", work: Callable[["Database"], Awaitable[T]]) -> T:
    """Opens and migrates the database, and runs `work`. A runtime may be using it too."""
    from agent_runtime.core import migrate
    from agent_runtime.core.database import Database

    async def opened() -> T:
        db = Database(config.database)
        try:
            await db.connected(migrate.upgrade)
            return await work(db)
        finally:
            await db.close()

    return asyncio.run(opened())
