"""The `.git` inside a checkout. It is for the agent's convenience: the runtime never reads it."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Collection
from pathlib import Path

from agent_runtime.core.storage import remove_tree
from agent_runtime.policy.scopes import Scope
from agent_runtime.workspace import files, ignores, lfs, lfs_filter, trees
from agent_runtime.workspace import git as plumbing
from agent_runtime.workspace.git import Git
from agent_runtime.workspace.repository import Repository
from agent_runtime.workspace.worktree import Worktree

HISTORY = "history"
"""The name of the fetched objects, beside the checkout: a host symlink, or a sandbox mount."""

_GIT = Path(".git")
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
_LFS_CONFIG = f"""\
[filter "lfs"]
    clean = {lfs_filter.clean_command(_GIT, _GIT / lfs.FOLDER)}
    smudge = {lfs_filter.smudge_command(_GIT, _GIT / lfs.FOLDER, Path("..", HISTORY, lfs.FOLDER))}
"""


async def install(
    worktree: Worktree,
    *,
    base: str,
    start: str,
    shown: str,
    scope: Scope,
    set_aside: Collection[str],
) -> None:
    """Replaces what the checkout's `.git` holds.

    `start` is the part of `base` that is checked out, and `shown` is the tree in the index.
    """
    demo_site = worktree.index.with_name("next.git")
    await asyncio.to_thread(remove_tree, demo_site)
    has_lfs = worktree.layout.attributes.has_lfs
    script = {lfs_filter.NAME: lfs_filter.SCRIPT} if has_lfs else {}
    config = _CONFIG + (_LFS_CONFIG if has_lfs else "")
    refs, objects = await _history(worktree.repository, base, start, scope.isolation == "sparse")
    plumbing.create(demo_site, config, refs | script)
    _write_info(worktree, demo_site / "info")
    store, pack = worktree.repository.git, str(demo_site / "objects/pack/pack")
    if objects:
        listing = await store.run("rev-list", "--objects", *objects)
        await store.run("pack-objects", "--quiet", pack, stdin=listing)
    shutil.copy2(worktree.index, demo_site / "index")
    git, added = worktree.git.using(GIT_INDEX_FILE=demo_site / "index"), []
    if shown != start:
        await git.run("read-tree", "--reset", start)
        edits = await trees.edits(store, start, shown)
        # `git stash` refuses intent-to-add files, so a writer gets them only if ignorable.
        if not scope.writable or any(e.path.endswith(".gitignore") for e in edits):
            added = [e.path for e in edits if e.old.mode == trees.ABSENT and e.new.has_content]
    hidden = await negated(worktree, set_aside)
    if added or hidden:
        await _intent_to_add(worktree, git, added, hidden)
        # Their entries point to the empty blob.
        await store.run("pack-objects", "--quiet", pack, stdin=f"{trees.EMPTY_BLOB}\n".encode())
    await asyncio.to_thread(_move_in, demo_site, worktree.path / _GIT)


async def add_objects(store: Git, root: Path, scratch: Path, revisions: Collection[str]) -> None:
    """Copies what `revisions` reach into the `.git` below `root`, where an agent may be at work."""
    asked = "".join(f"{revision}\n" for revision in revisions).encode()
    if not (listing := await store.run("rev-list", "--objects", "--stdin", stdin=asked)):
        return
    await asyncio.to_thread(remove_tree, scratch)
    scratch.mkdir()
    name = await store.text("pack-objects", "--quiet", str(scratch / "pack"), stdin=listing)
    with contextlib.ExitStack() as opened:
        # Folder by folder, since the agent could swap any of them for a link.
        folder = None
        for part in (root / _GIT, "objects", "pack"):
            folder = os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            opened.callback(os.close, folder)
        for file in (f"pack-{name}.pack", f"pack-{name}.idx"):
            os.rename(scratch / file, file, dst_dir_fd=folder)
    scratch.rmdir()


def renew_excludes(worktree: Worktree) -> None:
    """Rewrites `.git/info`, and leaves the agent's commits and index as they are."""
    folder, demo_site = worktree.path / _GIT, worktree.index.with_name("next.info")
    if files.is_folder(folder):
        remove_tree(demo_site)
        demo_site.mkdir()
        _write_info(worktree, demo_site)
        folder.chmod(0o755)
        remove_tree(folder / "info")
        demo_site.rename(folder / "info")


async def negated(worktree: Worktree, paths: Collection[str]) -> list[str]:
    """The paths that a `!` rule in a `.gitignore` un-ignores, whatever `info/exclude` says."""
    rules, paths = (
        worktree.layout.ignores,
        {p for p in paths if {".", ".git"}.isdisjoint(p.split("/"))},
    )
    if not paths or b"\n!" not in b"\n" + rules:
        return []
    file = worktree.index.with_name("ignores-of-the-agent")
    file.write_bytes(ignores.literal(paths) + rules)
    # Asking about a name inside a folder tells git that it is one. A path that is yet to be
    # made may be either.
    asked = {f"./{p}": p for p in paths if not files.is_folder(worktree.path / p)}
    asked |= {f"./{p}/-": p for p in paths if not os.path.isfile(worktree.path / p)}  # noqa: PTH113
    git = worktree.repository.git.configured({"core.excludesFile": str(file)})
    names = os.fsencode("".join(f"{name}\0" for name in asked))
    output = await git.using(GIT_WORK_TREE=_empty_folder(worktree)).attempt(
        "check-ignore", "--no-index", "-z", "--stdin", stdin=names
    )
    ignored = set(os.fsdecode(output.stdout).split("\0"))
    return sorted({path for name, path in asked.items() if name not in ignored})


async def _history(
    repository: Repository, base: str, start: str, sparse: bool
) -> tuple[dict[str, str], list[str]]:
    """Returns the ref files for `.git`, and `git rev-list` arguments for the objects to copy."""
    head, branch, objects = base, repository.branch, []
    if repository.is_submodule:
        extra, objects = {"shallow": f"{base}\n"}, ["--no-walk", base]
    elif sparse:
        # A sparse checkout has no history, which would hold the contents of every other path.
        head, tags = await repository.tags.stand_in(base, start, f"Part of {branch} at {base[:12]}")
        extra, objects = {ref: f"{oid}\n" for ref, oid in tags.items()}, [head, *tags.values()]
    else:
        extra = {"objects/info/alternates": f"../../../{HISTORY}\n"}
        for name, text in (
            ("shallow", repository.shallow),
            ("packed-refs", repository.tags.packed),
        ):
            if text:
                extra[name] = text
        if not await repository.in_history(base):
            objects = [base, f"^{await repository.history.text('rev-parse', 'HEAD')}"]
    refs = {"HEAD": f"ref: refs/heads/{branch}\n", f"refs/heads/{branch}": f"{head}\n"}
    return refs | extra, objects


async def _intent_to_add(worktree: Worktree, git: Git, added: list[str], hidden: list[str]) -> None:
    """Adds paths to the index with `git add --intent-to-add`, using empty placeholder files.

    `git diff` then shows the `added` files, even those that an edited `.gitignore` covers. The
    `hidden` ones are also marked skip-worktree, the only thing that outranks a `.gitignore`.
    """
    if hidden:
        tracked = {*os.fsdecode(await git.run("ls-files", "-z")).split("\0"), *added}
        taken, outer = tracked | trees.folders(tracked), tracked.union(hidden)
        hidden = [p for p in hidden if p not in taken and outer.isdisjoint(trees.folders([p]))]
    scratch = _empty_folder(worktree)

    def make_stand_ins() -> None:
        for name in added:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).touch()
        for name in hidden:  # Only a submodule's entry can stand for a folder as well as a file.
            plumbing.create(scratch / name / _GIT, "", {"HEAD": f"{trees.EMPTY_TREE}\n"})

    await asyncio.to_thread(make_stand_ins)
    git = git.using(GIT_WORK_TREE=scratch)
    await git.run("add", "--intent-to-add", "--force", "--ignore-removal", ".")
    if names := os.fsencode("".join(f"{name}\0" for name in hidden)):
        await git.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=names)
    await asyncio.to_thread(remove_tree, scratch)


def _empty_folder(worktree: Worktree) -> Path:
    remove_tree(folder := worktree.index.with_name("stand-ins"))
    folder.mkdir()
    return folder


def _write_info(worktree: Worktree, info: Path) -> None:
    (info / "attributes").write_bytes(os.fsencode(worktree.layout.attributes.rules))
    (info / "exclude").write_bytes(b"".join(file.read_bytes() for file in worktree.ignores))


def _move_in(demo_site: Path, folder: Path) -> None:
    """Moves only the contents, since a warm engine has `folder` mounted. Renames follow no link."""
    if not files.is_folder(folder):
        folder.unlink(missing_ok=True)
        folder.mkdir()
    folder.chmod(0o755)
    for old in list(folder.iterdir()):
        remove_tree(old)
    for new in list(demo_site.iterdir()):
        new.rename(folder / new.name)
    demo_site.rmdir()
