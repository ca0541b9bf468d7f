"""`simdeong pool`."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_runtime.cli.options import ConfigPath, Url, path_segment
from agent_runtime.core.errors import Invalid

if TYPE_CHECKING:
    from agent_runtime.cli.client import Api
    from bot.models import MachineView, PoolView

app = typer.Typer(
    help="See the machines, and drain them. It acts as $SIMDEONG_TOKEN, or else as the runtime.",
    no_args_is_help=True,
)

_POLL_SECONDS = 1


@app.command()
def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print the API's answer.")] = False,
    url: Url = None,
    config: ConfigPath = None,
) -> None:
    """Show each machine's state, slots and labels, and whether Temporal answers."""
    api = _api(url, config)
    print(api.ask("GET", "/v1/machines") if as_json else _as_text(_pool(api)))


@app.command()
def drain(
    name: str,
    wait: Annotated[bool, typer.Option("--wait", help="Return once it has no work.")] = False,
    timeout: Annotated[
        int | None,
        typer.Option(min=0, metavar="SECONDS", help="Wait at most this long, then exit with 1."),
    ] = None,
    url: Url = None,
    config: ConfigPath = None,
) -> None:
    """Let a machine finish its work, and give it no more until `undrain`."""
    api = _api(url, config)
    machine = _change(api, name, "drain")
    print(said := _told(machine), flush=True)
    if not any(each.state == "ready" for each in _pool(api).machines):
        print("No machine is ready, so new work waits.", flush=True)
    started = time.monotonic()
    while (wait or timeout is not None) and machine.state == "draining":
        if timeout is not None and time.monotonic() - started >= timeout:
            print(f"{name} is not idle after {timeout} s. Its drain goes on.")
            raise typer.Exit(1)
        time.sleep(_POLL_SECONDS)
        drained = {each.name: each for each in _pool(api).machines if each.drained}
        if name not in drained:
            print(f"{name} was undrained meanwhile.")
            raise typer.Exit(1)
        if said != (news := _told(machine := drained[name])):
            print(said := news, flush=True)


@app.command()
def undrain(name: str, url: Url = None, config: ConfigPath = None) -> None:
    """Let a drained machine take work again."""
    print(_told(_change(_api(url, config), name, "undrain")))


def _api(url: str | None, config: Path | None) -> "Api":
    from agent_runtime.cli.client import TOKEN, Api
    from agent_runtime.core.config import load_config

    if url or os.environ.get(TOKEN):
        return Api.with_token(url, config)
    return Api.on_host(load_config(config).data_dir)


def _pool(api: "Api") -> "PoolView":
    from msgspec.json import decode

    from bot.models import PoolView

    return decode(api.ask("GET", "/v1/machines"), type=PoolView)


def _change(api: "Api", name: str, action: str) -> "MachineView":
    from msgspec.json import decode

    from bot.models import MachineView

    if not name or "/" in name or not name.isprintable():
        raise Invalid(f"{name!r} is no machine's name. See `simdeong pool status`.")
    return decode(api.ask("POST", f"/v1/machines/{path_segment(name)}/{action}"), type=MachineView)


def _told(machine: "MachineView") -> str:
    match machine.state, machine.drained:
        case "draining", True:
            news = f"is draining. Jobs left: {machine.jobs}."
        case "drained", True:
            news = "is drained, and idle."
        case "offline", True:
            news = "is offline, and will take no work when it connects."
        case "offline", False:
            news = "is offline, and will take work when it connects."
        case "draining" | "drained", False:
            news = "is stopping, and will take work when it is started again."
        case "cut_off", _:
            news = "will take work when it reaches Temporal."
        case _:
            news = "takes work."
    return f"{machine.name} {news}"


def _as_text(pool: "PoolView") -> str:
    from rich.cells import cell_len, set_cell_size  # A Hangul letter takes two columns.

    rows = [("MACHINE", "STATE", "BUSY", "JOBS", "LABELS"), *map(_row, pool.machines)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows]
    none = ["There is no machine. Make a token with `simdeong token create NAME --machine`."]
    problem = pool.temporal.problem or "no answer yet"
    return "\n".join(
        [
            *(table if pool.machines else none),
            "",
            "Temporal answers." if pool.temporal.reachable else f"Temporal fails: {problem}",
            f"Ready slots: {pool.slots}. In use: {pool.busy}. Jobs that wait: {pool.waiting}.",
        ]
    )


def _row(machine: "MachineView") -> tuple[str, str, str, str, str]:
    if machine.state == "offline":
        return machine.name, "offline, drained" if machine.drained else "offline", "", "", ""
    state, busy = machine.state.replace("_", " "), f"{machine.busy}/{machine.slots}"
    return machine.name, state, busy, str(machine.jobs), ",".join(machine.labels)
