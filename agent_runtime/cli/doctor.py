"""`simdeong doctor`."""

import asyncio
import json
import sys
from dataclasses import asdict, replace
from typing import Annotated

import typer

from agent_runtime.cli.checks.findings import as_text, failures, once_each
from agent_runtime.cli.options import ConfigPath

app = typer.Typer()


@app.command()
def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
    run_checks: Annotated[
        bool, typer.Option("--run-checks", help="Also run each worker's setup and checks.")
    ] = False,
    config: ConfigPath = None,
) -> None:
    """Check the installation, and change nothing. The exit status is 1 if a check fails."""
    from agent_runtime.cli.checks import (
        commits,
        database,
        discord,
        features,
        forges,
        machine,
        pool,
        projects,
        voice,
    )
    from agent_runtime.core.config.load import config_path
    from agent_runtime.core.secrets import Secrets

    path = config_path(config)
    found = asyncio.run(machine.essentials(path))
    if loaded := machine.loaded(path):
        found += machine.housekeeping(loaded, path)
        found += asyncio.run(database.check(loaded))
        found += asyncio.run(pool.check(loaded))
        found += asyncio.run(projects.check(loaded))
        found += asyncio.run(forges.check(loaded))
        found += asyncio.run(commits.check(loaded))
        found += features.check(loaded)
        found += asyncio.run(voice.check(loaded))
        found += discord.check(loaded)
        if run_checks:
            from agent_runtime.cli.checks import environments

            found += asyncio.run(environments.check(loaded, _announce))
        mask = Secrets(loaded.own_secrets).mask
        found = [replace(each, message=mask(each.message)) for each in once_each(found)]
    failed = failures(found)
    if as_json:
        checks = [{k: v for k, v in asdict(each).items() if k != "cause"} for each in found]
        report = {"ok": not failed, "checks": checks}
        print(json.dumps(report, ensure_ascii=False, indent=2))
    else:
        print(as_text(found))
        print(f"\n{len(failed)} to fix." if failed else "\nNothing to fix.")
    raise typer.Exit(1 if failed else 0)


def _announce(command: str) -> None:
    print(f"Running {command}", file=sys.stderr)
