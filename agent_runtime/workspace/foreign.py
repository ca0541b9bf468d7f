"""Reads a checkout that Simdeong did not make, for `simdeong guard check`."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from agent_runtime.core.errors import Invalid
from agent_runtime.workspace import ignores
from agent_runtime.workspace.git import Git, GitError
from agent_runtime.workspace.repository import Repository
from agent_runtime.workspace.worktree import Worktree


@contextlib.asynccontextmanager
async def snapshot(path: Path, against: list[str]) -> AsyncIterator[tuple[Repository, str, str]]:
    """A throwaway repository, the base and the tree of the files. The checkout is not changed.

    The base is where HEAD forked from the first of `against` that exists.
    """
    path = path.resolve()
    root = next((p for p in (path, *path.parents) if (p / ".git").exists()), None)
    if root is None or not path.exists():
        raise Invalid(f"{path} is not in a git checkout.")
    # Their git only resolves names, which runs none of its hooks, filters or monitors.
    theirs = Git(root / ".git").using(GIT_WORK_TREE=root, GIT_NO_REPLACE_OBJECTS="1")
    base = await _base(theirs, against)
    head, objects = (await theirs.text("rev-parse", "HEAD^{tree}", "--git-path", "objects")).split(
        "\n", 1
    )
    with tempfile.TemporaryDirectory(prefix="simdeong-guard-") as name:
        scratch = Path(name)
        repository = Repository(scratch, str(root), "", {})
        store = repository.git
        (store.folder / "objects/info/alternates").write_bytes(os.fsencode(root / objects))
        worktree = Worktree(store, root, scratch / "index", (scratch / "ignores",))
        worktree.ignores[0].write_bytes(await ignores.rules_of(store, base))
        await worktree.git.run("read-tree", head)
        # Line endings that their git converted on checkout are no change.
        attributes = store.folder / "info/attributes"
        attributes.write_text("* -filter !diff\n")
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
