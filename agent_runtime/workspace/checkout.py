"""One private checkout, and how it is brought to a tree and read back as one."""

import asyncio
import contextlib
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from agent_runtime.core.errors import Invalid, SimdeongError
from agent_runtime.core.storage import remove_tree, write_whole
from agent_runtime.core.view import Mount
from agent_runtime.policy.scopes import Scope
from agent_runtime.workspace import agent_git, files, ignores, isolation, trees
from agent_runtime.workspace.git import GitError
from agent_runtime.workspace.repository import Repository
from agent_runtime.workspace.worktree import MOST_BYTES, Survey, Worktree

PATIENCE_SECONDS = 10.0
"""How long git may look at a checkout before a pipe in it is suspected."""
ENVIRONMENT = "environment"
"""The folder, beside the files, for layers of what a `setup` made. Cleaning removes it."""

_IGNORES, _SET_ASIDE = "ignores", "set-aside"


class State(BaseModel, frozen=True):
    """Saved beside the checkout, out of any sandbox's sight."""

    repository: Path
    key: str | None = None
    """None for a spare."""
    ready: bool = False
    """False while the files are being changed: after a crash they are then nobody's work."""
    scope: Scope = Scope()
    base: str = ""
    start: str = ""
    """The base's tree, or the part of it that a sparse checkout shows."""
    shown: str = ""
    """The tree in the index."""
    submodules: tuple[str, ...] = ()
    set_aside: tuple[str, ...] = ()
    """The files and folders that a `setup` made."""


class Checkout:
    def __init__(self, folder: Path, repository: Repository, state: State) -> None:
        self.folder = folder
        self.path = folder / "files"
        self.repository = repository
        self.state = state
        self.fresh = False
        """Whether the last `open` left no ignored files, so that a `setup` has to run."""
        self._lock = asyncio.Lock()
        self._settled: str | None = None
        """The last snapshot, unless the checkout has been opened since."""

    def mounts(self, writable: bool) -> tuple[Mount, ...]:
        history = self.repository.history.folder / "objects"
        return isolation.mounts(self.path, history, self.state.scope, writable)

    async def snapshot(self) -> str:
        """The whole repository's tree as the files now have it."""
        async with self._lock:
            self._settled = None
            self._settled = await self._snapshot()
            return self._settled

    def vouch_for(self, tree: str) -> str:
        """In place of a snapshot, by a caller who opened it at `tree` and ran nothing in it.

        If that is wrong, nothing slips through: only a snapshot's tree can ever land.
        """
        self._settled = tree
        return tree

    async def show(self, key: str, base: str, tree: str | None, scope: Scope) -> None:
        """Brings the files to `tree`, and keeps the ignored ones unless another view made them."""
        async with self._lock:
            old, settled, self._settled = self.state, self._settled, None
            if tree is None or tree != settled:
                tree = await self.repository.tree_of(tree or base)
            same_view = _view(old.scope) == _view(scope)
            self.fresh = old.key is None or not same_view
            if old.key is None and old.ready:
                settled = old.shown
                # Nobody has had a spare's files since they were indexed. Saying so spares git from
                # reading again, at every look, those that were written in the index's own second.
                os.utime(self._worktree.index)
            if old.ready and same_view and old.base == base and await self._is_at(tree, settled):
                self._save(key=key, scope=scope)
            else:
                await self._move(key, base, tree, scope, clean=not (old.key and same_view))
            isolation.make_folder(self.path / scope.cwd)

    async def set_aside(self, paths: Collection[str]) -> None:
        """Ignores what is untracked at or below these paths, in place of the earlier ones."""
        names = tuple(sorted({path.rstrip("/") for path in paths}))
        async with self._lock:
            if names == self.state.set_aside:
                return
            for name in names:
                if {"", ".", ".."}.intersection(name.split("/")):
                    raise Invalid(f"{name!r} cannot be set aside: it is no path from the root.")
            self._settled = None
            write_whole(self.folder / _SET_ASIDE, ignores.literal(names), durable=False)
            self._save(set_aside=names)
            await asyncio.to_thread(agent_git.renew_excludes, self._worktree)

    async def reset(self, base: str) -> None:
        """Makes it a spare: exactly the base, and nothing of whoever had it."""
        async with self._lock:
            self._settled = None
            await self._move(None, base, await self.repository.tree_of(base), Scope(), clean=True)

    @property
    def _worktree(self) -> Worktree:
        names = (_IGNORES, _SET_ASIDE) if self.state.set_aside else (_IGNORES,)
        index, rules = self.folder / "index", tuple(self.folder / name for name in names)
        return Worktree(self.repository.git, self.path, index, rules, self.state.submodules)

    def _save(self, **changes: object) -> None:
        if (state := self.state.model_copy(update=changes)) != self.state:
            write_whole(self.folder / "state.json", state.model_dump_json().encode(), durable=False)
            self.state = state

    async def _is_at(self, tree: str, settled: str | None) -> bool:
        with contextlib.suppress(SimdeongError):
            return (settled or await self._snapshot()) == tree
        return False

    async def _snapshot(self) -> str:
        state, git = self.state, self.repository.git
        hasty = replace(self._worktree, store=replace(git, timeout=PATIENCE_SECONDS))
        try:
            seen = await hasty.capture(state.shown)
        except (GitError, OSError):
            try:
                await asyncio.to_thread(files.tame, self.path)
                seen = await self._worktree.capture(state.shown)
            except OSError as error:
                raise GitError(f"The checkout could not be saved: {str(error)[:300]}") from error
        return await self._carry(state.start, seen, await self.repository.tree_of(state.base))

    async def _carry(self, old: str, new: str, onto: str) -> str:
        """Takes a change between the whole tree and the part that a sparse checkout shows."""
        if old == onto:
            return new
        git = self.repository.git
        return await trees.graft(git, onto, [e.new for e in await trees.edits(git, old, new)])

    async def _move(self, key: str | None, base: str, tree: str, scope: Scope, clean: bool) -> None:
        old, git = self.state, self.repository.git
        # The key is saved last, so that a crash cannot pass off another's ignored files as its own.
        self._save(ready=False, key=None if clean else key)
        if clean:
            self._save(set_aside=())
            await asyncio.to_thread(remove_tree, self.folder / ENVIRONMENT)
        self._furnish()
        whole = await self.repository.tree_of(base)
        start = await self._part(whole, scope)
        shown = await self._carry(whole, tree, start)
        if not old.ready or old.base != base:
            (self.folder / _IGNORES).write_bytes(await ignores.rules_of(git, base))
        await self._write(shown, None if clean else scope, untouched=old.ready and not old.key)
        await agent_git.install(
            self.repository, self._worktree, base=base, start=start, shown=shown
        )
        if shown != whole:
            await self.repository.keep(kept_name(self.folder), start, shown)
        modules = tuple(e.path for e in await trees.entries(git, shown, mode=trees.SUBMODULE))
        self._save(
            key=key,
            ready=True,
            scope=scope,
            base=base,
            start=start,
            shown=shown,
            submodules=modules,
        )

    def _furnish(self) -> None:
        self.path.mkdir(exist_ok=True)
        link = self.folder / agent_git.HISTORY
        if not link.is_symlink():
            link.symlink_to(self.repository.history.folder / "objects")
        for lock in self.folder.glob("*.lock"):
            lock.unlink()

    async def _part(self, whole: str, scope: Scope) -> str:
        if scope.isolation != "sparse":
            return whole
        listing = await trees.entries(self.repository.git, whole)
        shown = await asyncio.to_thread(lambda: [e for e in listing if scope.shows(e.path)])
        return await trees.graft(self.repository.git, trees.EMPTY_TREE, shown)

    async def _write(self, tree: str, mounted: Scope | None, *, untouched: bool) -> None:
        """With `mounted`, ignored files stay, and so does whatever an engine may have mounted."""
        worktree, parts = self._worktree, []
        if mounted:
            await asyncio.to_thread(files.tame, self.path)
            parts = [*isolation.writable_parts(self.path, mounted), self.path / mounted.cwd]
            await asyncio.to_thread(self._drop, await worktree.survey(), parts)
            await self._rewrite([part for part in parts if part.is_file()], tree)
            parts += [self.path / name for name in self.state.set_aside]
        elif not untouched:
            tracked = set(os.fsdecode(await worktree.git.run("ls-files", "-z")).split("\0"))
            await asyncio.to_thread(files.sweep, self.path, tracked, [".git"])
        with isolation.pinned(parts):
            await worktree.git.run("read-tree", "--reset", "-u", tree)

    def _drop(self, survey: Survey, mounted: list[Path]) -> None:
        names = [*survey.untracked, *(f"{folder}/.git" for folder in survey.nested)]
        for path in (self.path / name for name in names):
            if path not in mounted and files.is_direct(path.parent):
                remove_tree(path)
        with isolation.pinned(mounted):
            for name in sorted(trees.folders(names), reverse=True):
                with contextlib.suppress(OSError):
                    (self.path / name).rmdir()

    async def _rewrite(self, mounted: list[Path], tree: str) -> None:
        """Git would replace these files. Written in place and indexed, they are left alone."""
        for path in filter(files.is_direct, mounted):
            name = str(path.relative_to(self.path))
            if (data := await self.repository.read(tree, name, MOST_BYTES)) is not None:
                path.write_bytes(data)
            await self._worktree.git.run("update-index", "--add", "--replace", "--", name)


def kept_name(folder: Path) -> str:
    return f"checkouts/{folder.name}"


def _view(scope: Scope) -> frozenset[str] | None:
    """What decides which paths exist."""
    if scope.isolation != "sparse":
        return None
    return frozenset((*scope.writable, *scope.read_hints, *scope.propose_only))
