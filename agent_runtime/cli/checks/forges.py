"""Each project that lands by pull request: whether its forge would open one, and tell its CI."""

import tempfile
from dataclasses import replace
from pathlib import Path

from agent_runtime.cli.checks.findings import Finding, from_error, ok, token_of
from agent_runtime.core.config import Config, Project
from agent_runtime.core.errors import ConfigError, SimdeongError, Unavailable
from agent_runtime.core.schema import new_id
from agent_runtime.core.sentences import Sentence
from agent_runtime.forges.connect import connect
from agent_runtime.workspace.committer import Committer
from agent_runtime.workspace.repository import Repository

_REMEDY = "See docs/forges.md."
# The problems for which git, with the same token, is refused a push too.
_CANNOT_PUSH = (
    "github.app_cannot_write",
    "github.no_scope",
    "github.owner_cannot_write",
    "github.token_lacks.contents",
    "gitea.may_not_write",
    "gitea.needs_scope",
)


async def check(config: Config) -> list[Finding]:
    found = []
    for name, project in config.projects.items():
        if project.land == "pull_request":
            findings = await _forge(config, name, project)
            found += [replace(each, message=f"{name}: {each.message}") for each in findings]
    return found


async def _forge(config: Config, name: str, project: Project) -> list[Finding]:
    def fault(error: SimdeongError | Sentence) -> Finding:
        of_token = isinstance(error, ConfigError) or error.code in _CANNOT_PUSH
        found = from_error("forge", error, _REMEDY)
        return replace(found, cause=token_of(name)) if of_token else found

    target, signed = project.branch, await _signs(config, project)
    branch = project.branch_name.format(run=new_id("run"), slug="fix-the-fee")
    try:
        forge = connect(project, config.environment)
        if problems := await forge.problems(target, branch, signed=signed):
            return [fault(each) for each in problems]
        warnings = await forge.warnings(target, signed=signed)
    except Unavailable as error:
        return [from_error("forge", error, "Check the forge's address, or try again later.")]
    except SimdeongError as error:
        return [fault(error)]
    return [
        ok("forge", f"Pull requests into {target} can be opened."),
        *(replace(from_error("forge", each, _REMEDY), status="warning") for each in warnings),
    ]


async def _signs(config: Config, project: Project) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            repository = Repository.of(Path(scratch), project, config.environment)
            return (await Committer.of(repository)).signing is not None
        except SimdeongError:
            return False  # The check of commits reports it.
