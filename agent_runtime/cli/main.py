"""The `simdeong` command."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from agent_runtime.cli import (
    apparmor,
    backup,
    chat,
    demo,
    doctor,
    gate,
    guard,
    init,
    machine,
    pool,
    reload,
    search,
    serve,
    tokens,
)
from agent_runtime.cli.options import ConfigPath
from agent_runtime.core.errors import SimdeongError

app = typer.Typer(
    help="Hand work to coding agents from Discord, and trust what comes back.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (serve, machine, reload, demo, init, doctor, chat, search, backup, apparmor):
    app.add_typer(commands.app)
app.add_typer(tokens.app, name="token")
app.add_typer(pool.app, name="pool")
app.add_typer(guard.app, name="guard")
app.add_typer(gate.app, name="gate")


def _print_version(asked: bool) -> None:
    if asked:
        print(version("simdeong"))
        raise typer.Exit


@app.callback()
def _before_the_command(
    config: ConfigPath = None,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    if config:
        os.environ["SIMDEONG_CONFIG"] = str(config)


def main() -> None:
    try:
        app(prog_name="simdeong")
    except SimdeongError as error:
        print(f"simdeong: {error}", file=sys.stderr)
        sys.exit(2)
