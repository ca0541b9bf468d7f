"""Reads a checkout that Simdeong did not make, for `simdeong guard check`."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from pathlib import Path

from agent_runtime.core.errors import Invalid
from agent_runtime.workspace import ignores, lfs
from agent_runtime.workspace.git import Git, GitError
from agent_runtime.workspace.repository import Repository
from agent_runtime.workspace.worktree import Worktree


@contextlib.asynccontextmanager
async def snapshot(
    path: Path, against: list[str], ignore: Iterable[str] = ()
) -> AsyncIterator[tuple[Repository, str, str]]:
    """Yields a temporary repository, the base and the files' tree. The checkout is not changed.

    The base is where HEAD forked from the first of `against` that exists.
    """
    path = path.resolve()
    root = next((p for p in (path, *path.parents) if (p / ".git").exists()), None)
    if root is None or not path.exists():
        raise Invalid(f"{path} is not in a git checkout.")
    # The checkout's git only resolves names, which runs none of its hooks, filters or monitors.
    theirs = Git(root / ".git").using(GIT_WORK_TREE=root, GIT_NO_REPLACE_OBJECTS="1")
    base = await _base(theirs, against)
    head, common = (await theirs.text("rev-parse", "HEAD^{tree}", "--git-common-dir")).split(
        "\n", 1
    )
    with tempfile.TemporaryDirectory(prefix="simdeong-guard-") as name:
        scratch = Path(name)
        repository = Repository(scratch, "", "", {})
        alternates = repository.git.folder / "objects/info/alternates"
        alternates.write_bytes(os.fsencode(root / common / "objects"))
        repository.lfs.borrowed.append(root / common / lfs.FOLDER)
        # The files were written by HEAD's attributes, and such a conversion is not a change.
        converting = (await repository.layout(head)).attributes
        layout = replace(await repository.layout(base), attributes=converting)
        rules = scratch / "ignores"
        rules.write_bytes(layout.ignores + ignores.of_globs(ignore))
        worktree = Worktree(repository, layout, root, scratch / "index", (rules,))
        await worktree.git.run("read-tree", head)
        await worktree.git.run("update-index", "-q", "--ignore-submodules", "--refresh")
        yield repository, base, await worktree.capture(head)


async def _base(git: Git, against: list[str]) -> str:
    for name in against:
        found = await git.attempt("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        if not found.status:
            try:
                return await git.text("merge-base", found.stdout.decode().strip(), "HEAD")
            except GitError:
                raise Invalid(
                    f"HEAD and {name} share no history here. In a shallow clone, fetch more of it."
                ) from None
    raise Invalid(f"This checkout has no {' or '.join(against)}. Fetch it, or give --base.")
