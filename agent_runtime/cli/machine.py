"""`simdeong machine`."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from agent_runtime.core.errors import ConfigError, Invalid

app = typer.Typer()


@app.command()
def machine(
    slots: Annotated[
        int, typer.Option(min=1, max=10_000, help="How many turns and checks it runs at once.")
    ] = 2,
    label: Annotated[
        list[str] | None, typer.Option(help="What a worker's runs_on can ask for. Repeatable.")
    ] = None,
    data_dir: Annotated[
        Path, typer.Option(help="For its checkouts, environments and sessions.")
    ] = Path("machine-data"),
) -> None:
    """Run agents and checks for a runtime. It needs SIMDEONG_URL and SIMDEONG_TOKEN."""
    from agent_runtime.core import logs
    from agent_runtime.core.config.load import env_path, load_environment
    from agent_runtime.core.redaction import Redactor
    from agent_runtime.machines.members import Status
    from agent_runtime.machines.temporal import require_extra

    require_extra()
    from agent_runtime.machines.remote.daemon import Daemon
    from agent_runtime.machines.remote.served import Depot

    here = Path("simdeong.toml").absolute()
    environment = load_environment(here)
    url, token = (_required(environment, name) for name in ("SIMDEONG_URL", "SIMDEONG_TOKEN"))
    try:
        status = Status(slots=slots, labels=tuple(label or ()))
    except ValidationError:
        raise Invalid(
            "--label takes one name, of up to 64 letters, digits, dots, dashes or underscores. "
            "Repeat it for more: --label docker --label gpu."
        ) from None
    os.environ.pop("SIMDEONG_TOKEN", None)
    try:
        depot = Depot(data_dir.expanduser().resolve(), environment, env_path(here))
    except OSError as error:
        raise ConfigError(f"--data-dir {data_dir} cannot be used: {error.strerror}.") from None
    logs.configure(Redactor(depot.host.secrets))
    asyncio.run(Daemon(depot, url, token, status).run())


def _required(environment: dict[str, str], name: str) -> str:
    value = environment.pop(name, "").strip()
    if odd := [letter for letter in value if not (letter.isascii() and letter.isprintable())]:
        raise ConfigError(f"{name} cannot have the character {odd[0]!r}. Paste it again without.")
    if not value:
        raise ConfigError(
            f"Set {name}, in the environment or in .env here. A machine needs the runtime's "
            "address, and a token from `simdeong token create NAME --machine`."
        )
    return value
