"""Who commits are made as, and whether they can be signed."""

import shlex
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from agent_runtime.cli.checks.findings import Finding, failed, from_error, ok
from agent_runtime.core.config import Config
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.view import View
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.workspace.committer import Committer
from agent_runtime.workspace.git import IDENTITY
from agent_runtime.workspace.repository import Repository


async def check(config: Config) -> list[Finding]:
    """Each project is tried, since the account's config can depend on the remote."""
    found = []
    for name, project in config.projects.items():
        with tempfile.TemporaryDirectory() as scratch:
            repository = Repository.of(Path(scratch), project, config.environment)
            try:
                found.append(await _try_a_commit(config, name, repository))
            except SimdeongError as error:
                found.append(from_error("commits", error, "Check this account's git config."))
    return list(dict.fromkeys(found))


async def _try_a_commit(config: Config, name: str, repository: Repository) -> Finding:
    committer = await Committer.of(repository)
    tree = await repository.git.text("mktree")
    parent = await repository.git.using(**IDENTITY).text("commit-tree", "-m", "Start", tree)
    await committer.commit(tree, parent, "Try a commit\n", datetime.now(UTC))
    signing = committer.signing
    if signing and signing.key_path and await _agents_can_read(config, signing.key_path):
        message = f"Agents can read the signing key at {signing.key_path}."
        return failed("commits", message, "Move it into this account's home, which is hidden.")
    signed = f"signed ({signing.format})" if signing else "not signed"
    return ok("commits", f"Commits to {name} are made as {committer.identity}, and are {signed}.")


async def _agents_can_read(config: Config, path: Path) -> bool:
    """False without a sandbox, which has a warning of its own, and if no agent runs here."""
    sandbox = Sandbox.of(config)
    if not (sandbox.enabled and config.works_locally):
        return False
    # A hidden path is an empty folder, or /dev/null.
    command = f"find -H {shlex.quote(str(path.resolve()))} -type f -readable | grep -q ."
    return (await sandbox.run(View((), cwd="/"), command, timeout=30)).exit_code == 0
