"""The `.git` inside a checkout. It is for the agent's convenience: the runtime never reads it."""

import asyncio
import shutil
from pathlib import Path

from agent_runtime.core.storage import remove_tree
from agent_runtime.workspace import files
from agent_runtime.workspace import git as plumbing
from agent_runtime.workspace.repository import Repository
from agent_runtime.workspace.worktree import Worktree

HISTORY = "history"
"""The name, beside the checkout, of the fetched objects: a link here and a mount in a sandbox."""

_CONFIG = """\
[core]
    bare = false
    quotePath = false
    # The sandbox shows the files with another owner and device than the index remembers.
    checkStat = minimal
[gc]
    auto = 0
[user]
    name = Simdeong
    email = simdeong@localhost
"""


async def install(
    repository: Repository, worktree: Worktree, *, base: str, start: str, shown: str
) -> None:
    """Replaces what the checkout's `.git` holds.

    `start` is the part of `base` that the checkout shows, and `shown` the tree in its index.
    """
    checkout = worktree.path
    staged = checkout.with_name("next.git")
    await asyncio.to_thread(remove_tree, staged)
    store, branch = repository.git, repository.branch
    if start == await repository.tree_of(base):
        head, revisions = base, None
        extra = {"objects/info/alternates": f"../../../{HISTORY}\n"}
        if shallow := repository.shallow:
            extra["shallow"] = shallow
        if not await repository.in_history(base):
            revisions = f"{base}\n^{await repository.history.text('rev-parse', 'HEAD')}\n"
    else:
        # A sparse checkout has no history, which would hold the contents of every other path.
        message = f"Part of {branch} at {base[:12]}"
        head = await store.using(**plumbing.IDENTITY).text("commit-tree", "-m", message, start)
        extra, revisions = {}, f"{head}\n"
    refs = {"HEAD": f"ref: refs/heads/{branch}\n", f"refs/heads/{branch}": f"{head}\n"}
    plumbing.create(staged, _CONFIG, refs | extra)
    _write_excludes(worktree, staged / "info")
    if revisions:
        pack = str(staged / "objects/pack/pack")
        await store.run("pack-objects", "--revs", "--quiet", pack, stdin=revisions.encode())
    shutil.copy2(worktree.index, staged / "index")
    if shown != start:
        git = store.using(GIT_INDEX_FILE=staged / "index", GIT_WORK_TREE=checkout)
        await git.run("read-tree", "--reset", start)
    await asyncio.to_thread(_move_in, staged, checkout / ".git")


def renew_excludes(worktree: Worktree) -> None:
    """Leaves the agent's commits and index as they are."""
    folder, staged = worktree.path / ".git", worktree.path.with_name("next.info")
    if files.is_folder(folder):
        remove_tree(staged)
        staged.mkdir()
        (staged / "attributes").write_text(plumbing.PLAIN_ATTRIBUTES)
        _write_excludes(worktree, staged)
        folder.chmod(0o755)
        remove_tree(folder / "info")
        staged.rename(folder / "info")


def _write_excludes(worktree: Worktree, info: Path) -> None:
    (info / "exclude").write_bytes(b"".join(file.read_bytes() for file in worktree.ignores))


def _move_in(staged: Path, folder: Path) -> None:
    """The folder itself stays, since a warm engine has it mounted. A rename follows no link."""
    if not files.is_folder(folder):
        folder.unlink(missing_ok=True)
        folder.mkdir()
    folder.chmod(0o755)
    for old in list(folder.iterdir()):
        remove_tree(old)
    for new in list(staged.iterdir()):
        new.rename(folder / new.name)
    staged.rmdir()
