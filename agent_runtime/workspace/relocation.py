"""Moves the runtime's copy of a repository to another project's folder."""

import asyncio
import shutil
from pathlib import Path

from agent_runtime.core.storage import remove_tree
from agent_runtime.workspace import submodules
from agent_runtime.workspace.repository import Repository


async def move(old: Repository, new: Repository) -> None:
    """If `new` is already in use, it gets what cannot be fetched again: the snapshots."""
    if not new.root.exists():
        new.root.parent.mkdir(parents=True, exist_ok=True)
        old.root.rename(new.root)
        return
    kept = "+refs/kept/*:refs/kept/*"
    await new.git.run("fetch", "--quiet", "--update-shallow", "--", str(old.git.folder), kept)
    await asyncio.to_thread(_move_files, old.lfs.folder, new.lfs.folder)
    await asyncio.to_thread(_move_files, old.root / submodules.EDITS, new.root / submodules.EDITS)
    for folder in list(old.root.glob("submodules/*")):
        await move(old.submodule(folder.name, ""), new.submodule(folder.name, ""))
    # In one step, so that no half-removed folder is ever taken for a repository.
    remove_tree(gone := old.root.with_name(f".{old.root.name}"))
    await asyncio.to_thread(remove_tree, old.root.rename(gone))


def _move_files(old: Path, new: Path) -> None:
    """For files that are named by their content's hash."""
    if old.exists():
        shutil.copytree(old, new, copy_function=shutil.move, dirs_exist_ok=True)
