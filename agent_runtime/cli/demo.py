"""`simdeong demo`."""

from contextlib import suppress
from importlib.util import find_spec
from typing import Annotated

import typer

from agent_runtime.core.errors import MissingExtra

app = typer.Typer()

_INTRODUCTION = """\
[bold]Simdeong demo[/]. The runtime, Codex, its sandbox, git and the diff guard are real.
[yellow]Only the model is scripted[/], so you need no account. Nothing is left behind.
"""
_PREVIEW_MODULES = ("simcord", "linkify_it", "regex", "PIL")


@app.command()
def demo(
    browser: Annotated[
        bool, typer.Option("--browser", help="Click through the real bot in a simulated Discord.")
    ] = False,
    korean: Annotated[bool, typer.Option("--korean", help="With --browser: in Korean.")] = False,
    sandbox: Annotated[bool, typer.Option(help="Turn off only where none can start.")] = True,
) -> None:
    """Follow a change from request to commit in a sample repository. It needs no account."""
    from rich.console import Console

    from agent_runtime.cli.tour import tour
    from agent_runtime.demo.demo_site import DemoSite, demo_site

    if korean and not browser:
        raise typer.BadParameter("The tour in a terminal is in English. Add --browser.")
    if browser and not all(map(find_spec, _PREVIEW_MODULES)):
        raise MissingExtra("--browser", "preview")
    console = Console(highlight=False)
    console.print(_INTRODUCTION)
    if not sandbox:
        console.print("[red]The sandbox is off, as you asked.[/]\n")
    if not browser:
        with demo_site(sandbox=sandbox) as site:
            tour(site, console)
        return

    import asyncio

    from agent_runtime.demo.simulated_discord import serve

    def announce(url: str, site: DemoSite) -> None:
        text = (
            f"The real bot is in a simulated Discord. Open it on this machine:\n\n  {url}\n\n"
            f"To see what lands:\n\n  git -C {site.repository} log --all --stat\n\n"
            "Ctrl-C ends the demo."
        )
        console.print(text, markup=False, soft_wrap=True)

    with suppress(KeyboardInterrupt):
        asyncio.run(serve(announce, "ko" if korean else "en", sandbox=sandbox))
