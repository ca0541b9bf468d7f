"""`simdeong runtime`, `simdeong bot` and `simdeong up`."""

import asyncio
import fcntl
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

import typer

from agent_runtime.cli.options import ConfigPath
from agent_runtime.core.errors import Conflict, Unavailable
from agent_runtime.core.storage import Storage

app = typer.Typer()

# From sysexits.h: the supervisor restarts after this status, but not after 2 (a config error).
EX_TEMPFAIL = 75
# -P: do not import a folder called `bot` from the current directory.
_PYTHON = (sys.executable, "-P")
_FOR_THE_BOT = {
    *("DISCORD_TOKEN", "SIMDEONG_URL", "SIMDEONG_BOT_TOKEN", "SIMDEONG_BOT_TOKEN_FILE"),
    *("SIMDEONG_DISCORD_API", "SIMDEONG_DISCORD_GATEWAY"),
    *("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "PYTHONPATH", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"),
}


@app.command()
def up(config: ConfigPath = None) -> None:
    """Run the runtime and the Discord bot, and keep them running. Without Discord: the runtime."""
    from agent_runtime.cli.checks import findings, machine
    from agent_runtime.core.config.load import config_path, load_config

    path = config_path(config)
    if not path.exists() and sys.stdin.isatty():
        from agent_runtime.cli.setup.interview import Flags, set_up

        print(f"There is no {path} yet. A few questions will write it.\n")
        set_up(path, Flags(asking=True))
    if missing := findings.failures(asyncio.run(machine.essentials(path))):
        print("Simdeong cannot start yet.\n", file=sys.stderr)
        print(findings.as_text(missing), file=sys.stderr)
        raise typer.Exit(2)
    loaded = load_config(path)
    _lock_data_dir(Storage(loaded.data_dir))
    command = (*_PYTHON, "-m", "agent_runtime", "--config", str(path.absolute()))
    supervisor = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
    if not machine.uses_discord(loaded):
        print(f"Starting the runtime on {loaded.local_url}, without Discord. Ctrl-C stops it.")
        print("Ask for work from another terminal with `simdeong chat`.")
        _exec((*supervisor, "--no-bot", *command), dict(os.environ))
    print(f"Starting the runtime on {loaded.local_url}, and the bot. Ctrl-C stops both.")
    paired = _bot_variables(loaded.local_url, loaded.data_dir)
    _exec((*supervisor, *command), {**os.environ, **paired})


@app.command()
def runtime(config: ConfigPath = None) -> None:
    """Run the runtime and its HTTP API."""
    signal.signal(signal.SIGHUP, lambda *_: None)  # A reload this early must not end the process.
    # structlog and httpx load rich if they can, which costs 5 MB. The runtime draws nothing.
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
    from agent_runtime.api.server import serve
    from agent_runtime.core import logs
    from agent_runtime.core.config import load_config
    from agent_runtime.execution.runtime import Runtime
    from agent_runtime.features.catalog import FEATURES

    assembled = Runtime(load_config(config), FEATURES)
    logs.configure(assembled.redactor)
    try:
        asyncio.run(serve(assembled))
    except Unavailable as error:
        print(f"simdeong: {error}", file=sys.stderr)
        raise typer.Exit(EX_TEMPFAIL) from None


@app.command()
def bot(config: ConfigPath = None) -> None:
    """Run the Discord bot. With SIMDEONG_URL and SIMDEONG_BOT_TOKEN it needs no config."""
    from agent_runtime.core.config.load import config_path, load_config, load_environment

    path = config_path(config)
    environment = load_environment(path)
    if path.exists() or not environment.get("SIMDEONG_BOT_TOKEN"):
        loaded = load_config(path)
        environment = _bot_variables(loaded.local_url, loaded.data_dir) | environment
    needed = {name: value for name, value in environment.items() if name.upper() in _FOR_THE_BOT}
    _exec((*_PYTHON, "-m", "bot"), needed)


def _bot_variables(url: str, data_dir: Path) -> dict[str, str]:
    return {"SIMDEONG_URL": url, "SIMDEONG_BOT_TOKEN_FILE": str(Storage(data_dir).bot_token)}


def _lock_data_dir(storage: Storage) -> None:
    """Locks the data directory. The supervisor inherits the lock, and its children do not."""
    storage.create()
    descriptor = os.open(storage.root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        folder = storage.root.parent
        raise Conflict(f"Simdeong is already running on {folder}. Stop it first.") from None
    os.set_inheritable(descriptor, True)


def _exec(command: tuple[str, ...], environment: dict[str, str]) -> NoReturn:
    """Replaces this process, and so frees all that it imported."""
    sys.stdout.flush()
    os.execve(command[0], command, environment)
