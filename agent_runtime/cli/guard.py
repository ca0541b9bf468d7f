"""`simdeong guard`: the diff guard on any checkout, for a team's own CI."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_runtime.cli.options import ConfigPath
from agent_runtime.core.errors import Invalid, SimdeongError

if TYPE_CHECKING:
    from agent_runtime.core.config import Config, Project
    from agent_runtime.workspace.guard import Judgement

app = typer.Typer(no_args_is_help=True)


@app.callback()
def guard() -> None:
    """Judge changes against a worker's scope."""


@app.command()
def check(
    worker: Annotated[str, typer.Option(help="Whose scope to judge by.")],
    path: Annotated[Path, typer.Argument(help="A folder in the checkout.")] = Path(),
    project: Annotated[str | None, typer.Option(help="Needed if several have the worker.")] = None,
    base: Annotated[
        str | None,
        typer.Option(help="Judge what changed since this. Default: the project's branch."),
    ] = None,
    config: ConfigPath = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the judgement as JSON.")] = False,
) -> None:
    """Judge a checkout's commits and uncommitted files. Exit 0 if all could land, 1 if not."""
    import asyncio

    from agent_runtime.core.config import load_config

    try:
        judgement = asyncio.run(_judge(load_config(config), project, worker, path, base))
    except (SimdeongError, OSError) as error:
        # Status 1 means a violation here, so errors exit with 2.
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from error
    if as_json:
        # The tree ids are left out: their temporary repository no longer exists.
        fields = {"changes", "violations", "proposals"}
        trees = {"proposals": {"__all__": {"tree"}}}
        typer.echo(judgement.model_dump_json(include=fields, exclude=trees))
    else:
        typer.echo(_report(judgement))
    raise typer.Exit(1 if judgement.violations or judgement.proposals else 0)


async def _judge(
    config: "Config", name: str | None, worker: str, path: Path, revision: str | None
) -> "Judgement":
    from agent_runtime.core.secrets import Secrets
    from agent_runtime.policy.scopes import scope_for
    from agent_runtime.workspace import external_checkout
    from agent_runtime.workspace.guard import judge
    from agent_runtime.workspace.repository import ignored_globs

    project = _project(config, name, worker)
    scope = scope_for(project, worker)
    secrets = Secrets(config.own_secrets, config.secret_patterns)
    secrets.warm()
    against = [revision] if revision else [f"origin/{project.branch}", project.branch]
    async with external_checkout.snapshot(path, against, ignored_globs(project)) as (
        repository,
        base,
        tree,
    ):
        return await judge(repository, base, tree, scope, config.limits, secrets)


def _project(config: "Config", name: str | None, worker: str) -> "Project":
    choices = ", ".join(config.projects) or "none in the config"
    if name and name not in config.projects:
        raise Invalid(f"{name!r} is not one of the projects: {choices}.")
    names = [name] if name else list(config.projects)
    if len(names) > 1:
        names = [name for name in names if worker in config.projects[name].workers]
    if len(names) != 1:
        raise Invalid(f"Name the project of the worker {worker!r} with --project: {choices}.")
    return config.projects[names[0]]


def _report(judgement: "Judgement") -> str:
    blocked = {violation.path for violation in judgement.violations}
    lines = [f"write     {c.path}" for c in judgement.changes if c.path not in blocked]
    for proposal in judgement.proposals:
        lines += [
            f"propose   {path} (owner: {proposal.owner or 'nobody'})" for path in proposal.paths
        ]
    for violation in judgement.violations:
        owner = f", owner: {violation.owner}" if violation.owner else ""
        lines.append(
            f"blocked   {violation.path}: {violation.reason} (rule: {violation.rule}{owner})"
        )
    if not lines:
        return "Nothing changed."
    passed = not (judgement.violations or judgement.proposals)
    lines.append("All of it could land." if passed else "Not all of it could land.")
    # A file's name must not add a line to a CI log, or send escape codes to the terminal.
    return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in x) for x in lines)
