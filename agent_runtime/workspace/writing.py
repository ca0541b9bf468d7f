"""Brings a folder's files, and its index, to a tree."""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from agent_runtime.core.storage import remove_tree
from agent_runtime.policy.scopes import Scope
from agent_runtime.workspace import files, isolation, trees
from agent_runtime.workspace.worktree import Survey, Worktree


async def clean(worktree: Worktree, tree: str, *, untouched: bool) -> None:
    """Checks out `tree`, and deletes all else. An `untouched` folder has only its indexed files."""
    if not untouched:
        tracked = set(os.fsdecode(await worktree.git.run("ls-files", "-z")).split("\0"))
        await asyncio.to_thread(files.sweep, worktree.path, tracked, [".git"])
    await worktree.git.run("read-tree", "--reset", "-u", tree)


async def update(worktree: Worktree, tree: str, scope: Scope, set_aside: Iterable[str]) -> None:
    """Checks out `tree`, but keeps ignored files and whatever an engine may have mounted."""
    root = worktree.path
    await asyncio.to_thread(files.make_readable, root)
    mounted = [*isolation.writable_parts(root, scope), root / scope.cwd]
    await asyncio.to_thread(_drop, root, await worktree.survey(), mounted)
    for path in mounted:
        if files.is_direct(path) and path.is_file():
            await _rewrite(worktree, path, tree)
    with isolation.pinned([*mounted, *(root / name for name in set_aside)]):
        await worktree.git.run("read-tree", "--reset", "-u", tree)


def _drop(root: Path, survey: Survey, mounted: list[Path]) -> None:
    names = [*survey.untracked, *(f"{folder}/.git" for folder in survey.nested)]
    for path in (root / name for name in names):
        if path not in mounted and files.is_direct(path.parent):
            remove_tree(path)
    with isolation.pinned(mounted):
        for name in sorted(trees.folders(names), reverse=True):
            with contextlib.suppress(OSError):
                (root / name).rmdir()


async def _rewrite(worktree: Worktree, path: Path, tree: str) -> None:
    """Writes a mounted file in place and indexes it, since git would replace it otherwise."""
    name, git = str(path.relative_to(worktree.path)), worktree.git
    found = await git.attempt("cat-file", "--filters", f"{tree}:{name}")
    if not found.status:
        await asyncio.to_thread(path.write_bytes, found.stdout)
    if (await worktree.layout.attributes.conversions([name])).get(name) == "lfs":
        # Git cannot make the pointer itself, and would try again for a file this new.
        os.utime(path, (time.time() - 2,) * 2)
        to_pointer = {"filter.lfs.clean": 'git cat-file blob "$BLOB"'}
        git = git.using(BLOB=f"{tree}:{name}").configured(to_pointer)
    await git.run("update-index", "--add", "--replace", "--", name)
