"""Each project: whether its repository answers, and whether anyone can approve its work."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agent_runtime.cli.checks.findings import Finding, failed, ok, token_of, warning
from agent_runtime.cli.checks.machine import uses_discord
from agent_runtime.core.config import Config, Project
from agent_runtime.core.errors import ConfigError, SimdeongError
from agent_runtime.execution.renaming import Stranded
from agent_runtime.forges.credentials import Credentials
from agent_runtime.policy.roles import approver_roles
from agent_runtime.workspace import git as plumbing
from agent_runtime.workspace.git import Git, without_credentials
from agent_runtime.workspace.remote import NO_ACCESS, Remote


async def check(config: Config) -> list[Finding]:
    if not config.projects:
        return [failed("projects", "There is no project.", "Run `simdeong init --force`.")]
    found = []
    for name, project in config.projects.items():
        found += [*await _repository(config, name, project), *_people(config, name, project)]
    return found


def of_stranded(work: Stranded) -> Finding:
    what = f"{work.project} has stored work, but is not in the config."
    remedy = f'If it was renamed, add formerly = ["{work.project}"] to the project.'
    if not work.unfinished_runs:
        return warning("projects", what, remedy)
    remedy += " If it is retired, put it back until those are stopped."
    return failed("projects", f"{what} Runs that cannot go on: {work.unfinished_runs}.", remedy)


async def _repository(config: Config, name: str, project: Project) -> list[Finding]:
    shown, ref = without_credentials(project.repo), f"refs/heads/{project.branch}"
    remedy = f"Check projects.{name}.repo, and that this user can run `git ls-remote` on it."
    remote = Remote(
        project.repo, project.branch, config.environment, Credentials(project, config.environment)
    )
    with tempfile.TemporaryDirectory() as scratch:
        plumbing.create(Path(scratch), "[core]\nbare = true\nhooksPath = /dev/null\n", {})
        try:
            git = Git(Path(scratch), await remote.variables(), timeout=30)
            if not await git.text("ls-remote", "--", project.repo, ref):
                message = f"{shown} has no branch {project.branch!r}."
                return [failed("git", message, f"Correct projects.{name}.branch.")]
            faults = await _local(git, name, project) if Path(project.repo).is_absolute() else []
            # A dry run tests push access and changes nothing. A deletion needs no local commit.
            await git.run("push", "--dry-run", "--", project.repo, ":refs/heads/simdeong/doctor")
        except SimdeongError as error:
            fault = failed("git", f"{shown}: {error}", f"{remedy} It must also be able to push.")
            is_refused = isinstance(error, ConfigError) or NO_ACCESS.search(str(error))
            with_token = remote.credentials.site_of(project.repo)
            return [replace(fault, cause=token_of(name)) if is_refused and with_token else fault]
    return faults or [ok("git", f"{shown} has {project.branch}, and takes pushes.")]


async def _local(git: Git, name: str, project: Project) -> list[Finding]:
    top = Path(project.repo)
    git = replace(git, folder=top / ".git" if (top / ".git").is_dir() else top)
    if not (git.folder / "objects").is_dir():
        return []
    found = []
    if not os.access(git.folder / "objects", os.W_OK):
        found.append(failed("git", f"{top} is read-only.", "Let this user write to it."))
    head = (await git.attempt("symbolic-ref", "HEAD")).stdout.decode().strip()
    if project.land == "merge" and git.folder != top and head == f"refs/heads/{project.branch}":
        message = f"{project.branch} is checked out in {top}, so git refuses a merge into it."
        found.append(failed("git", message, 'Use land = "branch", or a bare repository.'))
    for worker, settings in project.workers.items():
        folder = f"refs/heads/{project.branch}:{os.path.normpath(settings.cwd)}"
        if not folder.endswith(":.") and (await git.attempt("cat-file", "-e", folder)).status:
            message = f"{settings.cwd} is no folder on {project.branch}."
            found.append(failed("git", message, f"Correct projects.{name}.workers.{worker}.cwd."))
    return found


def _people(config: Config, name: str, project: Project) -> Iterator[Finding]:
    in_discord = uses_discord(config)
    if in_discord and not project.channels:
        remedy = f"Add a channel's id to projects.{name}.channels."
        yield warning("projects", f"{name} has no channel in Discord.", remedy)
    able = approver_roles(config, project)
    for role in set(project.approvers or ()) - set(able):
        message = f"{role} is among {name}'s approvers, but cannot approve."
        yield warning("approvers", message, f'Add "approve" to roles.{role}.can.')
    if not in_discord:
        return  # Any number of tokens can be made for a role.
    if any(config.roles[role].discord_roles for role in able):
        return  # Discord counts a role's members only for bots with a further privileged intent.
    people = {user for role in able for user in config.roles[role].discord_users}
    remedy = "Add `discord_roles` or `discord_users` to a role that can approve"
    if len(people) < project.quorum:
        message = f"{name} has a quorum of {project.quorum}, and {len(people)} in Discord can vote."
        yield warning("approvers", message, f"{remedy}, or lower `quorum`.")
    elif len(people) == project.quorum and not project.self_approval:
        message = f"What an approver asks for in {name} cannot reach its quorum."
        yield warning("approvers", message, f"{remedy}, or allow `self_approval`.")
