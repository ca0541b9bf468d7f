"""Takes what a forced push dropped out of the history, which sandboxes read.

The objects move to the work repository, where snapshots and waiting cards may still need them.
They are safely there before anything is removed, so a purge that was cut short can be repeated.
"""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

from agent_runtime.core.storage import remove_tree, write_atomically
from agent_runtime.workspace import git as plumbing
from agent_runtime.workspace import lfs, trees
from agent_runtime.workspace.git import Git

DROPPED = "refs/dropped"
"""The work repository has a ref here for each tip that the branch has lost."""


async def purge(
    history: Git, work: Git, roots: Collection[str], before_removing: Callable[[], Awaitable[None]]
) -> None:
    """Leaves only what `roots` reach. The objects folder itself stays, since it is mounted."""
    objects, scratch = history.folder / "objects", history.folder.with_name("purge")
    await asyncio.to_thread(_remove_leftovers, objects, scratch)
    # Tags have no refs in the history, so git is given a directory whose refs are the roots.
    files = {"packed-refs": "".join(f"{oid} refs/roots/{oid}\n" for oid in sorted(roots))}
    if (shallow := history.folder / "shallow").exists():
        files["shallow"] = shallow.read_text()
    plumbing.create(scratch, plumbing.CONFIG, files)
    git = Git(scratch).using(GIT_OBJECT_DIRECTORY=objects)
    report = await git.text("fsck", "--connectivity-only", "--unreachable", "--no-progress")
    types = {oid: kind for kind, oid in re.findall(r"(?m)^unreachable (\w+) (\w+)$", report)}
    if types:
        await _copy(git, work, types)
        await _remember_tips(work, [oid for oid in types if types[oid] == "commit"], roots)
        await before_removing()
        blobs = [trees.Entry(oid, trees.FILE, oid) for oid in types if types[oid] == "blob"]
        for pointer in (await lfs.pointers(git, blobs)).values():
            pointer.path_in(objects / lfs.FOLDER).unlink(missing_ok=True)
        await git.run("repack", "-a", "-d", "-n", "--quiet")
        await git.run("prune", "--expire=now")
    await asyncio.to_thread(remove_tree, scratch)


def _remove_leftovers(objects: Path, scratch: Path) -> None:
    """Removes what git would not: the remains of a crash, and its index of commits."""
    remove_tree(scratch)
    for pattern in ("info/commit-graph*", "pack/*.keep", "pack/.tmp-*", "*/tmp_*"):
        for path in list(objects.glob(pattern)):
            remove_tree(path)
    for pack in list(objects.glob("pack/*.pack")):
        if not pack.with_suffix(".idx").exists():
            pack.unlink()


async def _copy(git: Git, work: Git, oids: Collection[str]) -> None:
    name = await git.text("pack-objects", "--quiet", str(git.folder / "pack"), stdin=_lines(oids))
    packs = work.folder / "objects/pack"
    # Without a `.keep`, `git gc` would discard the copies for as long as the history has them too.
    write_atomically(packs / f"pack-{name}.keep", b"")
    for file in (f"pack-{name}.pack", f"pack-{name}.idx"):
        (git.folder / file).rename(packs / file)
    folder = os.open(packs, os.O_DIRECTORY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


async def _remember_tips(work: Git, commits: list[str], roots: Collection[str]) -> None:
    if not commits:
        return
    form = ("--no-walk", "--format=%P", "--stdin", "--ignore-missing")
    parents = (await work.text("log", *form, stdin=_lines(commits))).split()
    for tip in set(commits).difference(parents):
        # A fetch that was cut short can leave a commit without its files, which no ref may name.
        asked = _lines([tip, *(f"^{oid}" for oid in roots)])
        walk = await work.attempt("rev-list", "--objects", "--quiet", "--stdin", stdin=asked)
        if not walk.status:
            (work.folder / DROPPED / f"{tip}.lock").unlink(missing_ok=True)
            await work.run("update-ref", f"{DROPPED}/{tip}", tip)


def _lines(words: Collection[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
