"""`simdeong backup` and `simdeong restore`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from agent_runtime.cli.options import ConfigPath
from agent_runtime.core.errors import Conflict

app = typer.Typer()


@app.command()
def backup(
    file: Path,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    config: ConfigPath = None,
) -> None:
    """Save the database and the runtime's files in one zip. The runtime may keep running."""
    from agent_runtime.cli.archive.packing import back_up
    from agent_runtime.core.config import load_config

    if file.exists() and not force:
        raise Conflict(f"{file} exists. Choose another name, or give --force.")
    made = asyncio.run(back_up(load_config(config), file))
    print(f"Wrote {file}: {sum(made.rows.values())} rows and {made.files} files.")
    print("It has no simdeong.toml, .env or engine login. Keep the first two yourself.")


@app.command()
def restore(file: Path, config: ConfigPath = None) -> None:
    """Fill an empty data directory and database from a backup, on SQLite or MySQL."""
    from agent_runtime.cli.archive.unpacking import restore as unpack
    from agent_runtime.core.config import load_config

    made = asyncio.run(unpack(load_config(config), file))
    size = f"{sum(made.rows.values())} rows and {made.files} files"
    print(f"Restored {size}, as of {made.created_at:%Y-%m-%d %H:%M} UTC.")
    print("Logins are not in a backup. `simdeong doctor` says whether one is needed.")
